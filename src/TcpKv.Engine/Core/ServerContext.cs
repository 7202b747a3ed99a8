using Microsoft.Extensions.Logging;
using TcpKv.Engine.Diagnostics;

namespace TcpKv.Engine.Core;

internal enum ServerPhase
{
    Running,
    Draining,
    Aborting,
}

/// <summary>What all of one server's connections share. Every time in the core is in ticks of its clock.</summary>
internal sealed class ServerContext
{
    public const long Never = long.MaxValue;

    private readonly TimeProvider _time;
    private readonly long _startTimestamp;
    private volatile ServerPhase _phase;

    public ServerContext(TcpServerOptions options, ILogger logger, TimeProvider time)
    {
        (Options, _time, _startTimestamp) = (options, time, time.GetTimestamp());
        Log = new EngineLog(logger, time);
        Admission = new Admission(options, Log);
        Workers = new WorkerRegistry(this);
        IdleTimeoutTicks = TimeSpan.FromSeconds(options.IdleTimeoutSeconds).Ticks;
        FrameTimeoutTicks = TimeSpan.FromSeconds(options.FrameTimeoutSeconds).Ticks;
        SendTimeoutTicks = TimeSpan.FromSeconds(options.SendTimeoutSeconds).Ticks;
    }

    public TcpServerOptions Options { get; }

    public EngineLog Log { get; }

    public Admission Admission { get; }

    public WorkerRegistry Workers { get; }

    public long IdleTimeoutTicks { get; }

    public long FrameTimeoutTicks { get; }

    public long SendTimeoutTicks { get; }

    /// <summary>Each connection acts on it at its next turn, so one accepted during a stop isn't missed.</summary>
    public ServerPhase Phase
    {
        get => _phase;
        set => _phase = value;
    }

    public long ReadClock() => _time.GetElapsedTime(_startTimestamp).Ticks;
}
