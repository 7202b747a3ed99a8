using System.ComponentModel;
using Spectre.Console.Cli;
using TcpKv.Cli.Load.RequestFiles;
using TcpKv.Cli.Load.Scripts;
using TcpKv.Cli.Tls;

namespace TcpKv.Cli.Load;

/// <summary>The protocols that <c>--Protocol</c> takes.</summary>
internal enum NamedProtocol
{
    Kv = LoadProtocol.Kv,
    CoTcp = LoadProtocol.CoTcp,
    Ingest = LoadProtocol.Ingest,
    Heartbeat = LoadProtocol.Heartbeat,
}

/// <summary>The flags that describe a <see cref="Workload"/>. One that isn't given is null, so each command has its own defaults.</summary>
internal class WorkloadSettings : TlsSettings
{
    private Script? _script;
    private HttpRequests? _http;

    [CommandOption("--Protocol <NAME>")]
    [Description("Kv (the default), CoTcp, Ingest or Heartbeat.")]
    public NamedProtocol? Protocol { get; init; }

    [CommandOption("--Script <FILE>")]
    [Description("Speak a protocol of your own, as this JSON file says. 'tcpkv record' writes one.")]
    public string? Script { get; init; }

    [CommandOption("--Url <URL>")]
    [Description("Request this URL or path over HTTP/1.1, and expect a 2xx status. Several make an even mix.")]
    public string[] Url { get; init; } = [];

    [CommandOption("--Requests <FILE>")]
    [Description("Send the mix of requests in a .http file, a HAR file or an access log. All go to the server under test, whatever host the file names.")]
    public string? Requests { get; init; }

    [CommandOption("--RequestsHost <HOST>")]
    [Description("Of the hosts in a --Requests file, the one whose requests to use. Nothing is sent to it. Default: the commonest.")]
    public string? RequestsHost { get; init; }

    [CommandOption("--Method <NAME>")]
    [Description("The method for --Url. Default: GET, or POST with --Body.")]
    public string? Method { get; init; }

    [CommandOption("--Header <LINE>")]
    [Description("A header for every request of --Url or --Requests, as \"Name: value\". May be repeated. Reports leave the value out.")]
    public string[] Header { get; init; } = [];

    [CommandOption("--Body <FILE>")]
    [Description("Send this file with each request to --Url.")]
    public string? Body { get; init; }

    [CommandOption("--MaxErrorPercent <N>")]
    [Description("The percentage of HTTP requests that may get an error status or find the server away. Default: 0.")]
    public double? MaxErrorPercent { get; init; }

    [CommandOption("--Connections <N>")]
    [Description("Connections to open. Default: 64. In compare, a suite has its own number, and an --App over HTTP gets what its rate needs.")]
    public int? Connections { get; init; }

    [CommandOption("--Pipeline <N>")]
    [Description("Requests that a connection sends at once. Ingest: messages in each write. Default: 1.")]
    public int? Pipeline { get; init; }

    [CommandOption("--Workers <N>")]
    [Description("Callers that share the connections, each waiting for its reply. On Kv they queue for a connection; on CoTcp they don't.")]
    public int? Workers { get; init; }

    [CommandOption("--Rate <N>")]
    [Description("Requests a second in all, sent on a schedule and timed from when each was due. Default: as fast as replies come.")]
    public double? Rate { get; init; }

    [CommandOption("--ReadShare <SHARE>")]
    [Description("The share of requests that are reads, from 0 to 1. Default: 0.5.")]
    public double? ReadShare { get; init; }

    [CommandOption("--Keys <N>")]
    [Description("Distinct keys, or device ids for Heartbeat. Default: 100000.")]
    public int? Keys { get; init; }

    [CommandOption("--KeyBytes <N>")]
    [Description("The size of a key. Default: 32.")]
    public int? KeyBytes { get; init; }

    [CommandOption("--ValueBytes <N>")]
    [Description("The size of a value (at most 255 on Kv), or of an Ingest payload. Default: 32.")]
    public int? ValueBytes { get; init; }

    [CommandOption("--Window <N>")]
    [Description("Ingest: the most messages that a connection leaves unacknowledged; 1 is lock step. Default: 1048576.")]
    public int? Window { get; init; }

    [CommandOption("--KeepAlive")]
    [Description("Heartbeat: keep connections open. Default: a new connection for each request.")]
    public bool KeepAlive { get; init; }

    [CommandOption("--BusyEvery <N>")]
    [Description("Only every Nth connection sends requests, and the rest stay idle. Default: 1.")]
    public int? BusyEvery { get; init; }

    [CommandOption("--ConnectRate <N>")]
    [Description("Open this many connections a second, with the earlier ones already at work. Default: all at once.")]
    public double? ConnectRate { get; init; }

    [CommandOption("--Threads <N>")]
    [Description("Threads that make the load. Default: half the cores.")]
    public int? Threads { get; init; }

    [CommandOption("--TimeoutSeconds <N>")]
    [Description("How long to wait for a connection, and for the last replies. Default: 10.")]
    public double? TimeoutSeconds { get; init; }

    /// <summary>The protocol that the flags choose, in any of four ways.</summary>
    public LoadProtocol? ChosenProtocol =>
        Script is not null ? LoadProtocol.Script : Url.Length > 0 || Requests is not null ? LoadProtocol.Http : (LoadProtocol?)Protocol;

    public string ProtocolFlag => Script is not null ? "--Script" : Url.Length > 0 ? "--Url" : Requests is not null ? "--Requests" : $"--Protocol {Protocol}";

    /// <summary>Whether any flag says what to send, as opposed to how the client runs.</summary>
    public bool DescribesWorkload => KeepAlive || Array.Exists<object?>(
        [ChosenProtocol, Connections, Pipeline, Workers, Rate, ReadShare, Keys, KeyBytes, ValueBytes, Window, BusyEvery, ConnectRate],
        flag => flag is not null);

    public bool UsesHttps => UsesTls || Url.Any(url => url.StartsWith("https:", StringComparison.OrdinalIgnoreCase));

    public bool DescribesRequests => Header.Length > 0 || (Method ?? Body ?? RequestsHost) is not null || MaxErrorPercent is not null;

    /// <summary>The server that <c>--Url</c> names; null if it gives only paths.</summary>
    public Uri? UrlOrigin => Url is [string first, ..] ? HttpFlags.ParseUrl(first).Origin : null;

    /// <summary>The Host header of a request that doesn't name the server under test.</summary>
    protected virtual string HostHeader => HttpFlags.LocalHost;

    /// <summary>Reads the <c>--Requests</c> file, if there is one, and says what it holds. A command calls it before <see cref="ApplyTo"/>.</summary>
    /// <exception cref="CliException">The file can't be used.</exception>
    public void ReadRequestFile(Action<string> say, CancellationToken cancellation)
    {
        if (Requests is null)
            return;

        RefuseConflicts();
        var file = RequestFile.Read(Requests, new RequestCounter(HostHeader, HttpFlags.ParseHeaders(Header), RequestsHost), cancellation);
        _http = file.Requests;
        foreach (string sentence in file.Summary)
            say(sentence);
    }

    /// <exception cref="CliException">A flag is out of range, or has no meaning beside the others.</exception>
    public Workload ApplyTo(Workload defaults)
    {
        RefuseConflicts();
        _http ??= Url.Length == 0 ? null : HttpFlags.ToRequests(Method, Url, Header, Body, HostHeader);
        var workload = new Workload
        {
            Protocol = ChosenProtocol ?? defaults.Protocol,
            Script = Script is null ? null : _script ??= Scripts.Script.Read(Script),
            Http = _http,
            MaxErrorPercent = MaxErrorPercent ?? 0,
            Tls = defaults.Tls ?? ReadTls() ?? (UrlOrigin?.Scheme == Uri.UriSchemeHttps ? new TlsProfile() : null),
            Handshakes = defaults.Handshakes,
            Connections = Connections ?? defaults.Connections,
            Pipeline = Pipeline ?? defaults.Pipeline,
            Workers = Workers ?? defaults.Workers,
            Rate = Rate ?? defaults.Rate,
            ReadShare = ReadShare ?? defaults.ReadShare,
            Keys = Keys ?? defaults.Keys,
            KeyBytes = KeyBytes ?? defaults.KeyBytes,
            ValueBytes = ValueBytes ?? defaults.ValueBytes,
            Window = Window ?? defaults.Window,
            KeepAlive = KeepAlive || defaults.KeepAlive,
            BusyEvery = BusyEvery ?? defaults.BusyEvery,
            ConnectRate = ConnectRate ?? defaults.ConnectRate,
            Threads = Threads ?? defaults.Threads,
            TimeoutSeconds = TimeoutSeconds ?? defaults.TimeoutSeconds,
        };
        if (FlagWithoutEffect(workload) is { } flag)
            throw CliException.Usage($"--{flag} has no effect with {(Script is null && _http is null ? $"--Protocol {workload.Protocol}" : ProtocolFlag)}.");
        return workload.Problem() is { } problem ? throw CliException.Usage(problem) : workload;
    }

    private void RefuseConflicts()
    {
        if (new object?[] { Protocol, Script, Url.FirstOrDefault(), Requests }.Count(flag => flag is not null) > 1)
            throw CliException.Usage("Give one of --Protocol, --Script, --Url and --Requests.");
        if (Protocol is { } named && !Enum.IsDefined(named))
            throw CliException.Usage($"--Protocol must be one of {string.Join(", ", Enum.GetNames<NamedProtocol>())}.");
        if ((Script is "" ? nameof(Script) : Body is "" ? nameof(Body) : Requests is "" ? nameof(Requests) : null) is { } empty)
            throw CliException.Usage($"--{empty} needs the name of a file.");
        if (Url.Length == 0 && (Method ?? Body) is not null)
            throw CliException.Usage($"--Method and --Body need --Url.{(Requests is null ? "" : " Each request in a --Requests file has its own.")}");
        if (Requests is null && RequestsHost is not null)
            throw CliException.Usage("--RequestsHost needs --Requests.");
        if (ChosenProtocol != LoadProtocol.Http && DescribesRequests)
            throw CliException.Usage("--Header and --MaxErrorPercent need --Url or --Requests.");
    }

    private string? FlagWithoutEffect(Workload workload) => workload switch
    {
        { UsesStore: false } when ReadShare is not null => nameof(ReadShare),
        { UsesStore: false } when KeyBytes is not null => nameof(KeyBytes),
        { Protocol: LoadProtocol.Ingest or LoadProtocol.Http } when Keys is not null => nameof(Keys),
        { Protocol: LoadProtocol.Heartbeat or LoadProtocol.Script or LoadProtocol.Http } when ValueBytes is not null => nameof(ValueBytes),
        { Protocol: not LoadProtocol.Ingest } when Window is not null => nameof(Window),
        { Protocol: not LoadProtocol.Heartbeat } when KeepAlive => nameof(KeepAlive),
        _ => null,
    };
}
