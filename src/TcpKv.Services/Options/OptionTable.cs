using System.Net;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Storage.Store;
using static TcpKv.Services.Options.ValueSyntax;

namespace TcpKv.Services.Options;

/// <summary>Every option, once. Parsing, validation, help and the start-up log all read this table.</summary>
internal static class OptionTable
{
    private const int Mb = 1024 * 1024;
    private const int MsPerHour = 3_600_000;

    // Kestrel as the model needs a package that the server doesn't carry.
    private static readonly ValueSyntax<IoModel> OwnModels = OneOf(except: IoModel.Kestrel);

    public static Option Config { get; } = new Option<string?>("Config", ValueSyntax.File, o => o.Config, (o, v) => o.Config = v,
        "A JSON file of options: one flat object, with comments if you like.")
    { DefaultText = "none" };

    public static Option Model { get; } = new Option<IoModel>("Model", OwnModels, o => o.Engine.Model, (o, v) => o.Engine.Model = v,
        $"The I/O model: {OwnModels.Expected}. Auto picks the fastest that this system permits.")
    { Models = [.. Enum.GetValues<IoModel>().Except([IoModel.Kestrel])] };

    public static IReadOnlyList<(string Title, Option[] Options)> Groups { get; } =
    [
        ("Ports", Ports()),
        ("I/O model", ModelOptions()),
        ("Connection limits", ConnectionLimits()),
        ("Security", Security()),
        ("Services", ServiceOptions()),
        ("Process", ProcessOptions()),
    ];

    public static IEnumerable<Option> All => Groups.SelectMany(group => group.Options);

    public static Option? Find(string name) => All.FirstOrDefault(option =>
        name.Equals(option.Name, StringComparison.OrdinalIgnoreCase) || name.Equals(option.Alias, StringComparison.OrdinalIgnoreCase));

    public static string? NearestName(string typed) => Spelling.Nearest(typed, All.Select(option => option.Name));

    private static Option[] Ports() =>
    [
        new Option<ListenAddress>("Port", ListenAddresses, o => o.Port, (o, v) => o.Port = v,
            "The KV protocol. Here and below: a port (0 picks a free one, which the log gives), HOST:PORT, unix:PATH or off."),
        new Option<ListenAddress>("CoTcpPort", ListenAddresses, o => o.CoTcpPort, (o, v) => o.CoTcpPort = v,
            "CoTCP: concurrent requests on one connection, on the same store."),
        new Option<ListenAddress>("IngestPort", ListenAddresses, o => o.IngestPort, (o, v) => o.IngestPort = v,
            "The ingest stream. It needs IngestLog or DiscardIngest."),
        new Option<ListenAddress>("HeartbeatPort", ListenAddresses, o => o.HeartbeatPort, (o, v) => o.HeartbeatPort = v,
            "HTTP heartbeats from devices; by convention 9096."),
        new Option<string>("Address", Hosts, o => o.Engine.Address, (o, v) => o.Engine.Address = v,
            "The addresses of the ports above, with commas between. localhost is both loopbacks; 0.0.0.0 opens them to other machines."),
        new Option<int>("AdminPort", Port, o => o.AdminPort, (o, v) => o.AdminPort = v,
            "HTTP: /healthz, /readyz, /metrics and /devices.") { DefaultText = "off" },
        new Option<IPAddress>("AdminAddress", Address, o => o.AdminAddress, (o, v) => o.AdminAddress = v,
            "The address of the admin port."),
    ];

    private static Option[] ModelOptions() =>
    [
        Model,
        new Option<bool>("InlineCompletions", ValueSyntax.Boolean, o => o.Engine.InlineCompletions, (o, v) => o.Engine.InlineCompletions = v,
            "EventLoop: run callbacks on the runtime's socket threads. Kestrel: that, and its inline scheduling.")
        { Models = [IoModel.EventLoop, IoModel.Kestrel] },
        new Option<bool>("SocketPooling", ValueSyntax.Boolean, o => o.Engine.SocketPooling, (o, v) => o.Engine.SocketPooling = v,
            "EventLoop: reuse SocketAsyncEventArgs between connections.")
        { Alias = "SocketPolling", Models = [IoModel.EventLoop] },
        new Option<int>("Loops", Whole(OptionRange.Loops), o => o.Engine.Loops, (o, v) => o.Engine.Loops = v,
            "MultiLoop, IoUring: the number of loops. EventLoop: the runtime's socket threads, when given.")
        { DefaultText = "one per core", Models = [IoModel.EventLoop, IoModel.MultiLoop, IoModel.IoUring] },
        new Option<Balancer>("Balancer", OneOf<Balancer>(), o => o.Engine.Balancer, (o, v) => o.Engine.Balancer = v,
            $"MultiLoop, IoUring: which loop gets a new connection; {OneOf<Balancer>().Expected}.")
        { Models = [IoModel.MultiLoop, IoModel.IoUring] },
        new Option<int>("SpinMicroseconds", Whole(OptionRange.SpinMicroseconds), o => o.Engine.SpinMicroseconds, (o, v) => o.Engine.SpinMicroseconds = v,
            "MultiLoop, IoUring: after work, poll for more for this long before sleeping. It buys latency with CPU.")
        { Models = [IoModel.MultiLoop, IoModel.IoUring] },
        new Option<int>("MaxThreads", Whole(OptionRange.Count), o => o.Engine.MaxThreads, (o, v) => o.Engine.MaxThreads = v,
            "ThreadPerConnection: past this many threads, a new connection is closed at once.")
        { DefaultText = "10000, or fewer if memory is short", Models = [IoModel.ThreadPerConnection] },
    ];

    private static Option[] ConnectionLimits() =>
    [
        new Option<int>("Backlog", Whole(OptionRange.Count), o => o.Engine.Backlog, (o, v) => o.Engine.Backlog = v,
            "The length of each listen queue."),
        new Option<int>("MaxConnections", Whole(OptionRange.Count), o => o.Engine.MaxConnections, (o, v) => o.Engine.MaxConnections = v,
            "Past this many, a new connection is closed at once, and counted.")
        { DefaultText = "the open-file limit less a reserve; with TLS, what memory allows" },
        new Option<int>("MaxConnectionsPerAddress", Whole(OptionRange.Count), o => o.Engine.MaxConnectionsPerAddress, (o, v) => o.Engine.MaxConnectionsPerAddress = v,
            "The same for each client address; for IPv6, each /64.") { DefaultText = "none" },
        new Option<int>("MaxBufferMb", Whole(OptionRange.Count), o => o.Engine.MaxBufferMb, (o, v) => o.Engine.MaxBufferMb = v,
            "The bound on all connections' buffers together. When it is full, large transfers wait.")
        { DefaultText = "an eighth of the memory available" },
        new Option<double>("IdleTimeoutSeconds", Seconds, o => o.Engine.IdleTimeoutSeconds, (o, v) => o.Engine.IdleTimeoutSeconds = v,
            "Close a connection that has sent nothing for this long and is owed no reply; 0 for never."),
        new Option<double>("FrameTimeoutSeconds", Seconds, o => o.Engine.FrameTimeoutSeconds, (o, v) => o.Engine.FrameTimeoutSeconds = v,
            "The time allowed from a frame's first byte to its last; 0 for no limit."),
        new Option<double>("SendTimeoutSeconds", Seconds, o => o.Engine.SendTimeoutSeconds, (o, v) => o.Engine.SendTimeoutSeconds = v,
            "Close a connection that has taken none of its waiting output for this long; 0 for never."),
        new Option<double>("FinishTimeoutSeconds", Seconds, o => o.Engine.FinishTimeoutSeconds, (o, v) => o.Engine.FinishTimeoutSeconds = v,
            "Reset a connection that has sent its FIN, is owed a reply, and gets none for this long; 0 for never."),
        new Option<double>("HandshakeTimeoutSeconds", Seconds, o => o.Engine.HandshakeTimeoutSeconds, (o, v) => o.Engine.HandshakeTimeoutSeconds = v,
            "The time allowed for the PROXY header and the TLS handshake; 0 for no limit."),
        new Option<double>("DrainDelaySeconds", Seconds, o => o.Engine.DrainDelaySeconds, (o, v) => o.Engine.DrainDelaySeconds = v,
            "On SIGTERM or Ctrl+C, fail /readyz and go on serving for this long before the drain."),
        new Option<double>("DrainTimeoutSeconds", Seconds, o => o.Engine.DrainTimeoutSeconds, (o, v) => o.Engine.DrainTimeoutSeconds = v,
            "The time that a drain allows for finishing what clients have begun."),
    ];

    private static Option[] Security() =>
    [
        new Option<string?>("TlsCertificate", ValueSyntax.File, o => o.Security.TlsCertificate, (o, v) => o.Security.TlsCertificate = v,
            "Speak TLS with this certificate: PEM with its chain, or PKCS#12. A renewed file is picked up.") { DefaultText = "none" },
        new Option<string?>("TlsKey", ValueSyntax.File, o => o.Security.TlsKey, (o, v) => o.Security.TlsKey = v,
            "The certificate's private key, in PEM.") { DefaultText = "none" },
        new Option<string?>("TlsPasswordFile", ValueSyntax.File, o => o.Security.TlsPasswordFile, (o, v) => o.Security.TlsPasswordFile = v,
            "Holds the password of the PKCS#12 file, or of an encrypted key.") { DefaultText = "none" },
        new Option<string?>("TlsClientCa", ValueSyntax.File, o => o.Security.TlsClientCa, (o, v) => o.Security.TlsClientCa = v,
            "A client must show a certificate from one of the authorities in this PEM file, roots or not.") { DefaultText = "none" },
        new Option<ServicePortName[]>("TlsPorts", PortNames, o => o.Security.TlsPorts, (o, v) => o.Security.TlsPorts = v,
            "The port options that TLS applies to, such as Port,IngestPort.") { DefaultText = "all" },
        new Option<string>("TrustedProxies", Proxies, o => o.Engine.TrustedProxies, (o, v) => o.Engine.TrustedProxies = v,
            "Addresses, CIDR ranges or unix: their connections must begin with a PROXY header.") { DefaultText = "none" },
        new Option<string?>("HeartbeatTokenFile", ValueSyntax.File, o => o.Security.HeartbeatTokenFile, (o, v) => o.Security.HeartbeatTokenFile = v,
            "Heartbeat: a request needs Authorization: Bearer with this file's text, or gets 401.") { DefaultText = "none" },
        new Option<string?>("AdminTokenFile", ValueSyntax.File, o => o.Security.AdminTokenFile, (o, v) => o.Security.AdminTokenFile = v,
            "The same for the admin port. /healthz and /readyz stay open.") { DefaultText = "none" },
    ];

    private static Option[] ServiceOptions() =>
    [
        new Option<int>("MaxMemoryMb", Whole(1), o => o.MaxMemoryMb, (o, v) => o.MaxMemoryMb = v,
            "The store's bound, bookkeeping included.")
        { DefaultText = "half of the memory available" },
        new Option<Eviction>("Eviction", OneOf<Eviction>(), o => o.Eviction, (o, v) => o.Eviction = v,
            "A full store refuses writes (None), or drops the keys that have gone unused the longest (Lru)."),
        new Option<int>("MaxValueBytes", Whole(1, 256 * Mb), o => o.MaxValueBytes, (o, v) => o.MaxValueBytes = v,
            "The largest CoTCP value or ingest payload."),
        new Option<int>("ResponseDelayMs", Whole(0, MsPerHour), o => o.ResponseDelayMs, (o, v) => o.ResponseDelayMs = v,
            "Simulated work before each reply: one after another on KV, side by side on CoTCP."),
        new Option<int>("AckIntervalMs", Whole(0, MsPerHour), o => o.AckIntervalMs, (o, v) => o.AckIntervalMs = v,
            "Ingest: the time between acknowledgements; 0 acknowledges every message."),
        new Option<string?>("IngestLog", ValueSyntax.File, o => o.IngestLog, (o, v) => o.IngestLog = v,
            "Ingest: put messages on disk here before acknowledging them.")
        { DefaultText = "none" },
        new Option<bool>("DiscardIngest", ValueSyntax.Boolean, o => o.DiscardIngest, (o, v) => o.DiscardIngest = v,
            "Ingest: with no IngestLog, acknowledge messages and drop them. It is for measuring."),
        new Option<int>("IngestLogRotateMb", Whole(0), o => o.IngestLogRotateMb, (o, v) => o.IngestLogRotateMb = v,
            "Ingest: start a new log file once it has reached this size; 0 for never."),
        new Option<int>("IngestLogKeepMb", Whole(0), o => o.IngestLogKeepMb, (o, v) => o.IngestLogKeepMb = v,
            "Ingest: delete the oldest rotated files once together they pass this size; 0 keeps them all."),
        new Option<bool>("HeartbeatKeepAlive", ValueSyntax.Boolean, o => o.HeartbeatKeepAlive, (o, v) => o.HeartbeatKeepAlive = v,
            "Heartbeat: keep a connection open after a reply, by HTTP's rules."),
        new Option<int>("MaxRequestSizeInByte", Whole(1, Mb), o => o.MaxRequestSizeInByte, (o, v) => o.MaxRequestSizeInByte = v,
            "Heartbeat: the largest request line and headers together."),
        new Option<int>("MaxDevices", Whole(1), o => o.MaxDevices, (o, v) => o.MaxDevices = v,
            "Heartbeat: past this many devices, a new one gets 503.") { DefaultText = "10000000, or fewer if memory is short" },
        new Option<int>("OfflineAfterSeconds", Whole(1), o => o.OfflineAfterSeconds, (o, v) => o.OfflineAfterSeconds = v,
            "Heartbeat: a device that has been silent for this long counts as offline."),
    ];

    private static Option[] ProcessOptions() =>
    [
        Config,
        new Option<LogLevel>("LogLevel", OneOf<LogLevel>(), o => o.LogLevel, (o, v) => o.LogLevel = v,
            $"The least that is logged: {OneOf<LogLevel>().Expected}."),
        new Option<LogFormat>("LogFormat", OneOf<LogFormat>(), o => o.LogFormat, (o, v) => o.LogFormat = v,
            "Text, or Json for an object on each line."),
        new Option<bool>("ExitWithStdin", ValueSyntax.Boolean, o => o.ExitWithStdin, (o, v) => o.ExitWithStdin = v,
            "Drain and exit when standard input closes, so that the server can't outlive its parent."),
        new Option<bool>("CheckHealth", ValueSyntax.Boolean, o => o.CheckHealth, (o, v) => o.CheckHealth = v,
            "Start no server: ask /healthz at AdminPort, then exit with 0 if it is healthy and 1 if not."),
    ];
}
