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
        "A JSON file of options. It holds one flat object, and may have comments.")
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
            "Where to serve the KV protocol. This option and the next three take a port, HOST:PORT, unix:PATH or off. " +
            "Port 0 picks a free port, which the log gives."),
        new Option<ListenAddress>("CoTcpPort", ListenAddresses, o => o.CoTcpPort, (o, v) => o.CoTcpPort = v,
            "Where to serve CoTCP, which adds deletes, expiry and large values to the same store."),
        new Option<ListenAddress>("IngestPort", ListenAddresses, o => o.IngestPort, (o, v) => o.IngestPort = v,
            "Where to take streams of ingest messages. It needs IngestLog or DiscardIngest."),
        new Option<ListenAddress>("HeartbeatPort", ListenAddresses, o => o.HeartbeatPort, (o, v) => o.HeartbeatPort = v,
            "Where to take HTTP heartbeats from devices. The usual port is 9096."),
        new Option<string>("Address", Hosts, o => o.Engine.Address, (o, v) => o.Engine.Address = v,
            "The addresses on which the ports above listen, with commas between. " +
            "localhost means both loopback addresses, and 0.0.0.0 opens the ports to other machines."),
        new Option<int>("AdminPort", Port, o => o.AdminPort, (o, v) => o.AdminPort = v,
            "The HTTP port for /healthz, /readyz, /metrics and /devices.") { DefaultText = "off" },
        new Option<IPAddress>("AdminAddress", Address, o => o.AdminAddress, (o, v) => o.AdminAddress = v,
            "The address of the admin port."),
    ];

    private static Option[] ModelOptions() =>
    [
        Model,
        new Option<bool>("InlineCompletions", ValueSyntax.Boolean, o => o.Engine.InlineCompletions, (o, v) => o.Engine.InlineCompletions = v,
            "On EventLoop, run handlers on the runtime's socket threads and not on the thread pool. On Kestrel, also turn on its inline scheduling.")
        { Models = [IoModel.EventLoop, IoModel.Kestrel] },
        new Option<bool>("SocketPooling", ValueSyntax.Boolean, o => o.Engine.SocketPooling, (o, v) => o.Engine.SocketPooling = v,
            "On EventLoop, reuse SocketAsyncEventArgs between connections.")
        { Alias = "SocketPolling", Models = [IoModel.EventLoop] },
        new Option<int>("Loops", Whole(OptionRange.Loops), o => o.Engine.Loops, (o, v) => o.Engine.Loops = v,
            "On MultiLoop and IoUring, the number of I/O loops. On EventLoop, a value that you give sets the number of the runtime's socket threads.")
        { DefaultText = "one per core", Models = [IoModel.EventLoop, IoModel.MultiLoop, IoModel.IoUring] },
        new Option<Balancer>("Balancer", OneOf<Balancer>(), o => o.Engine.Balancer, (o, v) => o.Engine.Balancer = v,
            $"On MultiLoop and IoUring, how to choose the loop for a new connection: {OneOf<Balancer>().Expected}.")
        { Models = [IoModel.MultiLoop, IoModel.IoUring] },
        new Option<int>("SpinMicroseconds", Whole(OptionRange.SpinMicroseconds), o => o.Engine.SpinMicroseconds, (o, v) => o.Engine.SpinMicroseconds = v,
            "On MultiLoop and IoUring, how long a loop polls for more work before it sleeps. Polling lowers latency and costs CPU.")
        { Models = [IoModel.MultiLoop, IoModel.IoUring] },
        new Option<int>("MaxThreads", Whole(OptionRange.Count), o => o.Engine.MaxThreads, (o, v) => o.Engine.MaxThreads = v,
            "On ThreadPerConnection, the most threads to run. Past that, a new connection is closed at once.")
        { DefaultText = "10000, or fewer if memory is short", Models = [IoModel.ThreadPerConnection] },
    ];

    private static Option[] ConnectionLimits() =>
    [
        new Option<int>("Backlog", Whole(OptionRange.Count), o => o.Engine.Backlog, (o, v) => o.Engine.Backlog = v,
            "How many connections may wait to be accepted on each port."),
        new Option<int>("MaxConnections", Whole(OptionRange.Count), o => o.Engine.MaxConnections, (o, v) => o.Engine.MaxConnections = v,
            "The most connections to hold. Past that, a new connection is closed at once.")
        { DefaultText = "the open-file limit less a reserve; with TLS, what memory allows" },
        new Option<int>("MaxConnectionsPerAddress", Whole(OptionRange.Count), o => o.Engine.MaxConnectionsPerAddress, (o, v) => o.Engine.MaxConnectionsPerAddress = v,
            "The most connections from one client address. All IPv6 addresses in one /64 count as one address.")
            { DefaultText = "none" },
        new Option<int>("MaxBufferMb", Whole(OptionRange.Count), o => o.Engine.MaxBufferMb, (o, v) => o.Engine.MaxBufferMb = v,
            "The memory for all connections' buffers together. When it is used up, large transfers wait.")
        { DefaultText = "an eighth of the memory available" },
        new Option<double>("IdleTimeoutSeconds", Seconds, o => o.Engine.IdleTimeoutSeconds, (o, v) => o.Engine.IdleTimeoutSeconds = v,
            "Close a connection that has sent nothing for this long and is owed no reply; 0 for never."),
        new Option<double>("FrameTimeoutSeconds", Seconds, o => o.Engine.FrameTimeoutSeconds, (o, v) => o.Engine.FrameTimeoutSeconds = v,
            "The time allowed from a frame's first byte to its last; 0 for no limit."),
        new Option<double>("SendTimeoutSeconds", Seconds, o => o.Engine.SendTimeoutSeconds, (o, v) => o.Engine.SendTimeoutSeconds = v,
            "Reset a connection whose client has read none of its waiting output for this long; 0 for never."),
        new Option<double>("FinishTimeoutSeconds", Seconds, o => o.Engine.FinishTimeoutSeconds, (o, v) => o.Engine.FinishTimeoutSeconds = v,
            "Reset a connection whose client has half-closed and has then waited this long for a reply; 0 for never."),
        new Option<double>("HandshakeTimeoutSeconds", Seconds, o => o.Engine.HandshakeTimeoutSeconds, (o, v) => o.Engine.HandshakeTimeoutSeconds = v,
            "The time allowed for the PROXY header and the TLS handshake; 0 for no limit."),
        new Option<double>("DrainDelaySeconds", Seconds, o => o.Engine.DrainDelaySeconds, (o, v) => o.Engine.DrainDelaySeconds = v,
            "On SIGTERM or Ctrl+C, fail /readyz and go on serving for this long before the drain."),
        new Option<double>("DrainTimeoutSeconds", Seconds, o => o.Engine.DrainTimeoutSeconds, (o, v) => o.Engine.DrainTimeoutSeconds = v,
            "When the server stops, how long clients have to finish the requests that they have begun."),
    ];

    private static Option[] Security() =>
    [
        new Option<string?>("TlsCertificate", ValueSyntax.File, o => o.Security.TlsCertificate, (o, v) => o.Security.TlsCertificate = v,
            "Speak TLS with the certificate in this file, which is PEM with the chain, or PKCS#12. The server reloads the file when it changes.")
            { DefaultText = "none" },
        new Option<string?>("TlsKey", ValueSyntax.File, o => o.Security.TlsKey, (o, v) => o.Security.TlsKey = v,
            "The certificate's private key, in PEM.") { DefaultText = "none" },
        new Option<string?>("TlsPasswordFile", ValueSyntax.File, o => o.Security.TlsPasswordFile, (o, v) => o.Security.TlsPasswordFile = v,
            "A file that holds the password of the PKCS#12 file, or of an encrypted key.") { DefaultText = "none" },
        new Option<string?>("TlsClientCa", ValueSyntax.File, o => o.Security.TlsClientCa, (o, v) => o.Security.TlsClientCa = v,
            "A client must show a certificate from one of the authorities in this PEM file. They need not be root authorities.")
            { DefaultText = "none" },
        new Option<ServicePortName[]>("TlsPorts", PortNames, o => o.Security.TlsPorts, (o, v) => o.Security.TlsPorts = v,
            "The port options that TLS applies to, such as Port,IngestPort.") { DefaultText = "all" },
        new Option<string>("TrustedProxies", Proxies, o => o.Engine.TrustedProxies, (o, v) => o.Engine.TrustedProxies = v,
            "The addresses or CIDR ranges of your proxies, or unix for Unix sockets. Their connections must begin with a PROXY header.")
            { DefaultText = "none" },
        new Option<string?>("HeartbeatTokenFile", ValueSyntax.File, o => o.Security.HeartbeatTokenFile, (o, v) => o.Security.HeartbeatTokenFile = v,
            "A heartbeat must have the header Authorization: Bearer with the token in this file, or it gets status 401.")
            { DefaultText = "none" },
        new Option<string?>("AdminTokenFile", ValueSyntax.File, o => o.Security.AdminTokenFile, (o, v) => o.Security.AdminTokenFile = v,
            "A request to the admin port must have the token in this file, in the same header. /healthz and /readyz stay open.")
            { DefaultText = "none" },
    ];

    private static Option[] ServiceOptions() =>
    [
        new Option<int>("MaxMemoryMb", Whole(1), o => o.MaxMemoryMb, (o, v) => o.MaxMemoryMb = v,
            "The most memory that the store may use, including its index.")
        { DefaultText = "half of the memory available" },
        new Option<Eviction>("Eviction", OneOf<Eviction>(), o => o.Eviction, (o, v) => o.Eviction = v,
            "A full store refuses writes (None), or drops the keys that have gone unused the longest (Lru)."),
        new Option<int>("MaxValueBytes", Whole(1, 256 * Mb), o => o.MaxValueBytes, (o, v) => o.MaxValueBytes = v,
            "The largest CoTCP value or ingest payload."),
        new Option<int>("ResponseDelayMs", Whole(0, MsPerHour), o => o.ResponseDelayMs, (o, v) => o.ResponseDelayMs = v,
            "Delay each reply by this long, to simulate work. A connection's delays add up on KV, and overlap on CoTCP."),
        new Option<int>("AckIntervalMs", Whole(0, MsPerHour), o => o.AckIntervalMs, (o, v) => o.AckIntervalMs = v,
            "The time between acknowledgements on the ingest port. With 0, each message gets its own."),
        new Option<string?>("IngestLog", ValueSyntax.File, o => o.IngestLog, (o, v) => o.IngestLog = v,
            "Write ingest messages to this file before acknowledging them.")
        { DefaultText = "none" },
        new Option<bool>("DiscardIngest", ValueSyntax.Boolean, o => o.DiscardIngest, (o, v) => o.DiscardIngest = v,
            "If there is no IngestLog, acknowledge ingest messages and drop them. Use this only for measuring."),
        new Option<int>("IngestLogRotateMb", Whole(0), o => o.IngestLogRotateMb, (o, v) => o.IngestLogRotateMb = v,
            "Start a new ingest log file once the current one has reached this size; 0 for never."),
        new Option<int>("IngestLogKeepMb", Whole(0), o => o.IngestLogKeepMb, (o, v) => o.IngestLogKeepMb = v,
            "Delete the oldest rotated ingest log files once together they pass this size; 0 keeps them all."),
        new Option<bool>("HeartbeatKeepAlive", ValueSyntax.Boolean, o => o.HeartbeatKeepAlive, (o, v) => o.HeartbeatKeepAlive = v,
            "Keep a heartbeat's connection open after the reply, where HTTP's rules allow it."),
        new Option<int>("MaxRequestSizeInByte", Whole(1, Mb), o => o.MaxRequestSizeInByte, (o, v) => o.MaxRequestSizeInByte = v,
            "The most bytes that a heartbeat's request line and headers may have together."),
        new Option<int>("MaxDevices", Whole(1), o => o.MaxDevices, (o, v) => o.MaxDevices = v,
            "The most devices to remember. Past that, a new device's heartbeat gets status 503.") { DefaultText = "10000000, or fewer if memory is short" },
        new Option<int>("OfflineAfterSeconds", Whole(1), o => o.OfflineAfterSeconds, (o, v) => o.OfflineAfterSeconds = v,
            "A device that has sent no heartbeat for this long counts as offline."),
    ];

    private static Option[] ProcessOptions() =>
    [
        Config,
        new Option<LogLevel>("LogLevel", OneOf<LogLevel>(), o => o.LogLevel, (o, v) => o.LogLevel = v,
            $"The lowest level that is logged: {OneOf<LogLevel>().Expected}."),
        new Option<LogFormat>("LogFormat", OneOf<LogFormat>(), o => o.LogFormat, (o, v) => o.LogFormat = v,
            "The format of the log: Text, or Json for one JSON object on each line."),
        new Option<bool>("ExitWithStdin", ValueSyntax.Boolean, o => o.ExitWithStdin, (o, v) => o.ExitWithStdin = v,
            "Drain and exit when standard input closes, so that the server can't outlive its parent."),
        new Option<bool>("CheckHealth", ValueSyntax.Boolean, o => o.CheckHealth, (o, v) => o.CheckHealth = v,
            "Don't start a server, but ask a running one for /healthz at AdminPort. Exit with 0 if it is healthy, and 1 if not."),
    ];
}
