using System.Buffers;

namespace TcpKv.Engine.Core;

/// <summary>What one thread brings to the connections that it serves. Only that thread writes to it.</summary>
internal sealed class Worker(BufferBudget budget, ArrayPool<byte> buffers, bool isShared)
{
    public Counters Counters;
    public TrafficTable Traffic = new();

    // A small reply's buffer comes and goes with each request, and that mustn't cost a write that all cores contend for.
    // There can be thousands of dedicated threads, so each leaves little unreported.
    private readonly int _maxUnreportedBytes = isShared ? 32 * 1024 : 512;

    public ArrayPool<byte> Buffers { get; } = buffers;

    /// <summary>Whether other connections wait while a handler runs here.</summary>
    public bool IsShared { get; } = isShared;

    public PendingContinuations? Continuations { get; set; } = isShared ? new() : null;

    /// <summary>On a loop with several threads, it is the one that last ran the loop.</summary>
    public Thread Thread { get; set; } = Thread.CurrentThread;

    /// <summary>The clock, as read at the start of this round.</summary>
    public long Now { get; set; }

    /// <summary>The handler being called. With <see cref="Calls"/>, it lets the watchdog name one that blocks.</summary>
    public FrameHandler? Running { get; set; }

    public bool IsInCallOnThisThread => Running is not null && Thread == Thread.CurrentThread;

    public long Calls { get; private set; }

    /// <summary>The connection that <see cref="Running"/> is called for. Several may share one handler.</summary>
    public Connection? Serving { get; private set; }

    public bool IsCalling(Connection connection) => IsInCallOnThisThread && Serving == connection;

    public void EndCall()
    {
        Running = null;
        Serving = null;
    }

    public void BeginCall(FrameHandler? handler, Connection connection)
    {
        Serving = connection;
        Running = handler;
        Calls++;
    }

    /// <summary>Counts a change in a connection's buffers. The budget hears of it once enough has added up.</summary>
    public void CountBufferChange(int change)
    {
        Counters.UnreportedBytes += change;
        if (Math.Abs(Counters.UnreportedBytes) > _maxUnreportedBytes) ReportToBudget();
    }

    public void ReportToBudget()
    {
        long change = Counters.UnreportedBytes;
        Counters.UnreportedBytes = 0;
        budget.Add(change);
    }
}
