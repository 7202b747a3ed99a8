using Microsoft.Extensions.Logging;

namespace TcpKv.Engine.Core;

internal enum ServerPhase
{
    Running,

    /// <summary>What peers have begun may still arrive.</summary>
    Draining,

    /// <summary>The drain's time is nearly over, so nothing more is read.</summary>
    Finishing,
    Aborting,
}

/// <summary>A time in which the whole process stood still, as under a debugger, SIGSTOP or a long garbage collection.</summary>
internal sealed record ProcessPause(long EndedAt, long Ticks);

/// <summary>What all of one server's connections share. Every time in the core is in ticks of its clock.</summary>
internal sealed class ServerContext
{
    public const long Never = long.MaxValue;

    private readonly TimeProvider _time;
    private readonly long _startTimestamp;
    private readonly List<string> _portNames = [];
    private volatile ServerPhase _phase;
    private long _lastConnectionId;

    public ServerContext(TcpServerOptions options, ILogger logger, TimeProvider time)
    {
        (Options, _time, _startTimestamp) = (options, time, time.GetTimestamp());
        Log = new EngineLog(Telemetry.Wrap(logger), time);
        Admission = new Admission(options, Log);
        Cleanups = new Cleanups(time);
        Workers = new WorkerRegistry(this);
        Budget = new BufferBudget(options, GC.GetGCMemoryInfo().TotalAvailableMemoryBytes);
    }

    public TcpServerOptions Options { get; }

    public TelemetryQueue Telemetry { get; } = new();

    public EngineLog Log { get; }

    public Admission Admission { get; }

    public Cleanups Cleanups { get; init; }

    public WorkerRegistry Workers { get; }

    public BufferBudget Budget { get; init; }

    public StopCallers StopCallers { get; } = new();

    public CloseCounts Closes { get; } = new();

    /// <summary>The watchdog sets it.</summary>
    public ProcessPause LastPause { get; set; } = new(EndedAt: 0, Ticks: 0);

    /// <summary>All connections' buffers, to the byte.</summary>
    public long BufferedBytes => Budget.ExactlyUsed + Workers.Sum().UnreportedBytes;

    /// <summary>Each connection acts on it at its next run, so one accepted during a stop isn't missed.</summary>
    public ServerPhase Phase
    {
        get => _phase;
        set => _phase = value;
    }

    /// <summary>Set by a shared loop whenever it runs, and reset by the watchdog, which sleeps on it while the server is idle.</summary>
    public ManualResetEventSlim HasWorked { get; } = new(initialState: false, spinCount: 0);

    public void NoteWork()
    {
        if (!HasWorked.IsSet) HasWorked.Set();
    }

    public long NextConnectionId() => Interlocked.Increment(ref _lastConnectionId);

    /// <summary>Ports that share a name share their counters, so ones that come and go leave nothing behind.</summary>
    public int PortIndexOf(string name)
    {
        lock (_portNames)
        {
            if (!_portNames.Contains(name)) _portNames.Add(name);
            return _portNames.IndexOf(name);
        }
    }

    public long ReadClock() => _time.GetElapsedTime(_startTimestamp).Ticks;
}
