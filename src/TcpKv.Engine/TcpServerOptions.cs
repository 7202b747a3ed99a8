using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Models;
using TcpKv.Engine.Models.IoUring;

namespace TcpKv.Engine;

/// <summary>Settings for a whole <see cref="TcpServer"/>. They are read once, when it is made.</summary>
public sealed class TcpServerOptions
{
    /// <summary>
    /// Whether <c>UseTcpKv()</c> and the startup hook take effect. If not, they leave Kestrel's sockets and the runtime's alone.
    /// A <see cref="TcpServer"/> ignores it.
    /// </summary>
    public bool Enabled { get; set; } = true;

    /// <summary>How bytes are moved.</summary>
    public IoModel Model { get; set; } = IoModel.Auto;

    /// <summary>
    /// <see cref="IoModel.EventLoop"/>: run handlers on the runtime's socket threads, not on the thread pool.
    /// This holds for every socket of the process, and the server must start before any other socket is made.
    /// </summary>
    public bool InlineCompletions { get; set; }

    /// <summary><see cref="IoModel.EventLoop"/>: reuse <c>SocketAsyncEventArgs</c> and their buffers between connections.</summary>
    public bool SocketPooling { get; set; } = true;

    /// <summary>The number of loops; by default one per core. For <see cref="IoModel.EventLoop"/>, the runtime's socket threads, unless an earlier socket has fixed them.</summary>
    public int? Loops { get; set; }

    /// <summary>Which loop gets a new connection.</summary>
    public Balancer Balancer { get; set; } = Balancer.LeastLoaded;

    /// <summary>
    /// <see cref="IoModel.MultiLoop"/>, <see cref="IoModel.IoUring"/>: after work, a loop polls for more for this long
    /// before it sleeps. It buys latency with CPU.
    /// </summary>
    public int SpinMicroseconds { get; set; }

    /// <summary>Where the application's code runs when the engine is Kestrel's transport. A <see cref="FrameHandler"/> ignores it.</summary>
    public Dispatch Dispatch { get; set; } = Dispatch.Auto;

    /// <summary>
    /// With <c>UseTcpKv()</c> and <see cref="Dispatch.Auto"/>: whether threads of the engine's poll the runtime's own sockets, so that
    /// code which awaits a database or another service resumes without the thread pool. This holds for the whole process.
    /// </summary>
    public bool PollOutbound { get; set; } = true;

    /// <summary>
    /// The addresses that a port given by its number listens on, with commas between. <c>localhost</c> is both loopbacks,
    /// <c>0.0.0.0</c> every IPv4 address, and <c>::</c> every address.
    /// </summary>
    public string Address { get; set; } = "127.0.0.1";

    /// <summary>The length of the listen queue.</summary>
    public int Backlog
    {
        get;
        set => (field, HasOwnBacklog) = (value, true);
    } = 4096;

    /// <summary>Past it, a new connection is closed at once. By default, and at most, the open-file limit less a reserve.</summary>
    public int? MaxConnections { get; set; }

    /// <summary>Past this many from one client address (for IPv6, one /64), a new connection is closed at once.</summary>
    public int? MaxConnectionsPerAddress { get; set; }

    /// <summary>
    /// The peers whose connections begin with a PROXY header, which names the client: addresses, CIDR ranges, or
    /// <c>unix</c> for Unix sockets, with commas between.
    /// </summary>
    public string? TrustedProxies { get; set; }

    /// <summary><see cref="IoModel.ThreadPerConnection"/>: past this many threads, a new connection is closed at once.</summary>
    public int MaxThreads { get; set; } = 10_000;

    /// <summary>Closes a connection that has sent nothing and is owed nothing for this long. 0 is no limit.</summary>
    public double IdleTimeoutSeconds { get; set; }

    /// <summary>Closes a connection that takes this long over one frame, not counting pauses in reading. 0 is no limit.</summary>
    public double FrameTimeoutSeconds { get; set; } = 30;

    /// <summary>Resets a connection that takes none of its waiting output for this long. 0 is no limit.</summary>
    public double SendTimeoutSeconds { get; set; } = 30;

    /// <summary>After the peer's FIN, resets a connection that is owed a reply and gets none for this long. 0 is no limit.</summary>
    public double FinishTimeoutSeconds { get; set; }

    /// <summary>Closes a connection whose PROXY header and TLS handshake take longer than this from the accept. 0 is no limit.</summary>
    public double HandshakeTimeoutSeconds { get; set; } = 10;

    /// <summary>
    /// The bound on all connections' buffers together; by default an eighth of the memory available to the runtime.
    /// When it is reached, large transfers wait and stalled ones are reset, while small requests go on.
    /// </summary>
    public int? MaxBufferMb { get; set; }

    /// <summary>How long a stop waits for owed replies before it resets the connections that remain.</summary>
    public double DrainTimeoutSeconds { get; set; } = 10;

    /// <summary>
    /// How long the ports go on serving once a stop has begun and <see cref="TcpServer.IsAccepting"/> is false, so that a
    /// load balancer notices before they close.
    /// </summary>
    public double DrainDelaySeconds { get; set; }

    /// <summary>Makes <see cref="IoModel.Kestrel"/>, which the engine doesn't have.</summary>
    internal Func<ServerContext, Model>? CreateKestrelModel { get; set; }

    /// <summary>Whether the server is Kestrel's transport.</summary>
    internal bool IsTransport { get; set; }

    internal RingSizes? RingSizes { get; set; }

    /// <summary>How many TLS handshakes may be under way, in place of what the memory allows.</summary>
    internal int? MaxHandshakes { get; set; }

    /// <summary>Whether each loop has several threads, which run the application's code.</summary>
    internal bool SharesLoops => IsTransport && Dispatch == Dispatch.Auto;

    /// <summary>Whether <see cref="Backlog"/> was given, and so overrides the one in Kestrel's options.</summary>
    internal bool HasOwnBacklog { get; set; }

    /// <summary>What configuration says about each port, by its name.</summary>
    internal Dictionary<string, PortConfiguration> Ports { get; } = new(StringComparer.OrdinalIgnoreCase);

    internal TcpServerOptions ValidatedCopy()
    {
        OptionRule.RequireDefined(Model);
        OptionRule.RequireDefined(Balancer);
        OptionRule.RequireDefined(Dispatch);
        OptionRule.Require(Addresses.IsHostList(Address), nameof(Address), Addresses.Expected);
        Edge.Proxy.TrustedProxies.Parse(TrustedProxies);
        OptionRange.Loops.Require(Loops);
        OptionRange.SpinMicroseconds.Require(SpinMicroseconds);
        OptionRange.Count.Require(Backlog);
        OptionRange.Count.Require(MaxConnections);
        OptionRange.Count.Require(MaxConnectionsPerAddress);
        OptionRange.Count.Require(MaxThreads);
        OptionRange.Count.Require(MaxBufferMb);
        OptionRange.Seconds.Require(IdleTimeoutSeconds);
        OptionRange.Seconds.Require(FrameTimeoutSeconds);
        OptionRange.Seconds.Require(SendTimeoutSeconds);
        OptionRange.Seconds.Require(FinishTimeoutSeconds);
        OptionRange.Seconds.Require(HandshakeTimeoutSeconds);
        OptionRange.Seconds.Require(DrainTimeoutSeconds);
        OptionRange.Seconds.Require(DrainDelaySeconds);
        return (TcpServerOptions)MemberwiseClone();
    }
}
