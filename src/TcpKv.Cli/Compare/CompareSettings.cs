using System.ComponentModel;
using System.Net;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Load;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Cli.Compare;

internal enum RegimeChoice
{
    Both,
    Service,
    Peak,
}

internal sealed class CompareSettings : WorkloadSettings
{
    [CommandOption("--Suite <NAMES>")]
    [Description("Kv (the default), Connections, Pipelining, Options, Latency, CoTcp, Overtaking, Ingest, Heartbeat, Tls, LargeValues, FanOut, All of those, or Scale. Commas join several.")]
    public string[] Suite { get; init; } = [];

    [CommandOption("--Models <NAMES>")]
    [Description("The servers to start, such as MultiLoop,KestrelInline; or Textbook, All or None. A name given twice is compared with itself.")]
    public string[] Models { get; init; } = [];

    [CommandOption("--App <COMMAND>")]
    [Description("Measure your own program, unchanged, with --Url, --Requests, --Script or --LoadCommand. {port}, {port2} and so on become free ports. NAME=COMMAND names it. May be repeated.")]
    public string[] App { get; init; } = [];

    [CommandOption("--LoadCommand <COMMAND>")]
    [Description("Load an --App with your own client, which must do a fixed amount of work. {port} becomes the contender's.")]
    public string? LoadCommand { get; init; }

    [CommandOption("--LoadTimeoutSeconds <N>")]
    [Description("How long one run of --LoadCommand may take.")]
    [DefaultValue(120.0)]
    public double LoadTimeoutSeconds { get; init; }

    [CommandOption("--Regime <NAME>")]
    [Description("Service (at --Rate, which it needs), Peak, or Both. Under Both, service is at --Rate or a fifth of Kestrel's peak.")]
    [DefaultValue(RegimeChoice.Both)]
    public RegimeChoice Regime { get; init; }

    [CommandOption("--StartTimeoutSeconds <N>")]
    [Description("How long an --App may take to listen.")]
    [DefaultValue(30.0)]
    public double StartTimeoutSeconds { get; init; }

    [CommandOption("--Target <NAME=HOST:PORT>")]
    [Description("Also measure a server that is already running. The load writes keys to it. May be repeated.")]
    public string[] Target { get; init; } = [];

    [CommandOption("--Output <DIR>")]
    [Description("Write report.html, results.json, results.csv, results.md and charts/ here.")]
    public string? Output { get; init; }

    [CommandOption("--Quick")]
    [Description("A quarter of the time, and wider intervals.")]
    public bool Quick { get; init; }

    [CommandOption("--PrecisionPercent <N>")]
    [Description("Stop measuring at the peak once every ratio's 95% interval is within this much of it.")]
    [DefaultValue(5.0)]
    public double PrecisionPercent { get; init; }

    [CommandOption("--MaxSeconds <N>")]
    [Description("The most time for measuring one table. Default: the suite's own, 50 in service and 40 at the peak.")]
    public double? MaxSeconds { get; init; }

    [CommandOption("--Rounds <N>")]
    [Description("Give each contender exactly this many slices on each workload, in place of many short ones.")]
    public int? Rounds { get; init; }

    [CommandOption("--DurationSeconds <N>")]
    [Description("The length of such a slice, which also fixes the rounds. Default: the suite's own, 1 for Kv.")]
    public double? DurationSeconds { get; init; }

    [CommandOption("--LatencyBudgetMs <N>")]
    [Description("The p99 within which the Latency suite finds each contender's highest rate.")]
    [DefaultValue(2.0)]
    public double LatencyBudgetMs { get; init; }

    [CommandOption("--Bombardier <PATH>")]
    [Description("The load generator of the Heartbeat suite. Default: the one on the PATH, or else tcpkv's own client.")]
    public string? Bombardier { get; init; }

    [CommandOption("--LoadVia <COMMAND>")]
    [Description("Run the load through this command, such as \"ssh user@host\". Several share the load.")]
    public string[] LoadVia { get; init; } = [];

    [CommandOption("--LoadTool <PATH>")]
    [Description("What starts tcpkv at the other end of --LoadVia.")]
    [DefaultValue("tcpkv")]
    public string LoadTool { get; init; } = Tool.Name;

    [CommandOption("--ServerAddress <IP>")]
    [Description("This machine's address as the load sees it. The servers listen on it, with no authentication. Default: 127.0.0.1.")]
    public string? ServerAddress { get; init; }

    [CommandOption("--NoPinning")]
    [Description("Let servers and load share all cores, not half each. With --Models None they always do.")]
    public bool NoPinning { get; init; }

    [CommandOption("--NoWarmUp")]
    [Description("Measure servers from their first request.")]
    public bool NoWarmUp { get; init; }

    /// <summary>The names in a flag that may be repeated, and may hold several.</summary>
    public static string[] Names(string[] flag) =>
        [.. flag.SelectMany(list => list.Split(',', StringSplitOptions.TrimEntries | StringSplitOptions.RemoveEmptyEntries))];

    public override ValidationResult Validate() => Flag.ToResult(
        Flag.Outside(Rounds, 1, 1000)
        ?? Flag.Outside(DurationSeconds, 0.01, 86_400)
        ?? Flag.Outside(LatencyBudgetMs, 0.001, 60_000)
        ?? Flag.Outside(PrecisionPercent, 0.1, 100)
        ?? Flag.Outside(MaxSeconds, 1, 86_400)
        ?? Flag.Outside(StartTimeoutSeconds, 0.1, 3600)
        ?? Flag.Outside(LoadTimeoutSeconds, 0.1, 86_400)
        ?? (LoadCommand is null ? null : LoadCommandConflict())
        ?? RegimeConflict()
        ?? Conflict());

    private string? LoadCommandConflict() =>
        App.Length == 0 ? "--LoadCommand needs --App, the server to load."
        : DescribesWorkload || DescribesRequests || Target.Length + LoadVia.Length > 0 || DurationSeconds is not null || Regime != RegimeChoice.Both
            ? "--LoadCommand makes the whole load. Leave out --Url, --Script, --Rate, --DurationSeconds, --Regime, --Target, --LoadVia and the like."
            : null;

    private string? RegimeConflict() => Regime switch
    {
        RegimeChoice.Both => null,
        not (RegimeChoice.Service or RegimeChoice.Peak) => "--Regime takes one of Both, Service, Peak.",
        _ when Suite.Length > 0 => "--Regime is for one workload. Leave --Suite out.",
        RegimeChoice.Service when Rate is null => "--Regime Service needs --Rate, since no peak is measured to take a fifth of.",
        RegimeChoice.Peak when Rate is not null => "--Rate has no effect with --Regime Peak.",
        _ => null,
    };

    private string? Conflict()
    {
        bool hasOwnProtocol = ChosenProtocol is LoadProtocol.Script or LoadProtocol.Http;
        if (hasOwnProtocol && App.Length + Target.Length == 0)
            return $"{ProtocolFlag} describes a server of your own. Give it as --App, or as --Target if it is running.";
        if (App.Length > 0 && ChosenProtocol is null && LoadCommand is null)
            return "--App needs --Url, --Requests, --Script or --LoadCommand, to say what to send it. 'tcpkv record' writes a script.";
        if (App.Length > 0 && Suite.Length > 0)
            return "--App has a workload of its own. Leave --Suite out.";
        if (MaxSeconds is not null && (Rounds is not null || DurationSeconds is not null))
            return "--Rounds and --DurationSeconds fix the time, so --MaxSeconds has no effect. Give one or the other.";
        if (ServerAddress is not null && (!Addresses.TryParse(ServerAddress, out IPAddress? address) || address.Equals(IPAddress.Any) || address.Equals(IPAddress.IPv6Any)))
            return "--ServerAddress must be one IP address of this machine, such as 10.0.0.5.";
        return null;
    }
}
