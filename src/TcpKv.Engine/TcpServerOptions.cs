using System.Net;
using TcpKv.Engine.Core;
using TcpKv.Engine.Models;

namespace TcpKv.Engine;

/// <summary>Settings for a whole <see cref="TcpServer"/>. They are read once, when it is made.</summary>
public sealed class TcpServerOptions
{
    private const int MaxLoops = 1024;
    private const int MaxSpinMicroseconds = 1_000_000;
    private const double MaxSeconds = 30 * 24 * 60 * 60;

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
    /// <see cref="IoModel.MultiLoop"/>, <see cref="IoModel.IoUring"/>: after work, a loop looks for more for this long
    /// before it sleeps. It buys latency with CPU.
    /// </summary>
    public int SpinMicroseconds { get; set; }

    /// <summary>Where the application's code runs when the engine is Kestrel's transport. A <see cref="FrameHandler"/> ignores it.</summary>
    public Dispatch Dispatch { get; set; } = Dispatch.ThreadPool;

    /// <summary>The IPv4 or IPv6 address to listen on. <c>0.0.0.0</c> is every IPv4 address, and <c>::</c> every address.</summary>
    public string Address { get; set; } = "127.0.0.1";

    /// <summary>The length of the listen queue.</summary>
    public int Backlog { get; set; } = 4096;

    /// <summary>Past it, a new connection is closed at once. By default, and at most, the open-file limit less a reserve.</summary>
    public int? MaxConnections { get; set; }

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
    /// When it is reached, large transfers take turns and stalled ones are reset, while small requests go on.
    /// </summary>
    public int? MaxBufferMb { get; set; }

    /// <summary>How long a stop waits for owed replies before it resets the connections that remain.</summary>
    public double DrainTimeoutSeconds { get; set; } = 10;

    /// <summary>Puts a model from outside the engine, such as the Kestrel baseline, in place of <see cref="Model"/>.</summary>
    internal Func<ServerContext, Model>? CustomModel { get; set; }

    internal TcpServerOptions ValidatedCopy()
    {
        Require(Enum.IsDefined(Model), nameof(Model), "one of " + string.Join(", ", Enum.GetNames<IoModel>()));
        Require(Enum.IsDefined(Balancer), nameof(Balancer), "one of " + string.Join(", ", Enum.GetNames<Balancer>()));
        Require(Loops is null or (> 0 and <= MaxLoops), nameof(Loops), $"from 1 to {MaxLoops}");
        Require(IPAddress.TryParse(Address, out _), nameof(Address), "an IPv4 or IPv6 address");
        Require(Backlog > 0, nameof(Backlog), "at least 1");
        Require(MaxConnections is null or > 0, nameof(MaxConnections), "at least 1");
        Require(MaxThreads > 0, nameof(MaxThreads), "at least 1");
        Require(MaxBufferMb is null or > 0, nameof(MaxBufferMb), "at least 1");
        Require(SpinMicroseconds is >= 0 and <= MaxSpinMicroseconds, nameof(SpinMicroseconds), $"from 0 to {MaxSpinMicroseconds}");
        Require(Enum.IsDefined(Dispatch), nameof(Dispatch), "one of " + string.Join(", ", Enum.GetNames<Dispatch>()));
        RequireSeconds(IdleTimeoutSeconds, nameof(IdleTimeoutSeconds));
        RequireSeconds(FrameTimeoutSeconds, nameof(FrameTimeoutSeconds));
        RequireSeconds(SendTimeoutSeconds, nameof(SendTimeoutSeconds));
        RequireSeconds(FinishTimeoutSeconds, nameof(FinishTimeoutSeconds));
        RequireSeconds(HandshakeTimeoutSeconds, nameof(HandshakeTimeoutSeconds));
        RequireSeconds(DrainTimeoutSeconds, nameof(DrainTimeoutSeconds));
        return (TcpServerOptions)MemberwiseClone();
    }

    private static void RequireSeconds(double seconds, string option) =>
        Require(seconds is >= 0 and <= MaxSeconds, option, $"from 0 to {MaxSeconds} (30 days)");

    private static void Require(bool holds, string option, string rule)
    {
        if (!holds) throw new ArgumentException($"{option} must be {rule}.");
    }
}
