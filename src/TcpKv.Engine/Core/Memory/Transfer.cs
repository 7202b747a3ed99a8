namespace TcpKv.Engine.Core;

internal enum TransferState
{
    /// <summary>It has bytes, and hasn't asked for more.</summary>
    Holding,
    Waiting,

    /// <summary>It has a turn, and may grow while the budget has room.</summary>
    Going,

    /// <summary>It may grow even beyond the budget. There is at most one, and so there is no deadlock.</summary>
    Overdrawing,

    /// <summary>It has stalled on memory that another needs, and must close.</summary>
    Evicted,
}

/// <summary>A connection that holds, or wants, more than a little while memory is short.</summary>
internal sealed class Transfer
{
    public const long LookTicks = 200 * TimeSpan.TicksPerMillisecond;

    private const int ProgressBytes = 16 * 1024;

    // Two seconds. Counted in looks, not in time, so that a pause of the server isn't held against the peer.
    private const int LooksUntilStalled = 10;

    private volatile TransferState _state;
    private volatile int _looksWithoutProgress;
    private long _movedSinceProgress;
    private long _acknowledgedBytes = long.MaxValue;

    public Transfer(Connection connection)
    {
        Connection = connection;
        Place = new LinkedListNode<Transfer>(this);
    }

    public Connection Connection { get; }

    public LinkedListNode<Transfer> Place { get; }

    /// <summary>This, and the figures below, change only under the queue's lock.</summary>
    public TransferState State
    {
        get => _state;
        set => _state = value;
    }

    public long HeldBytes { get; set; }

    public long HeldAtTurnsStart { get; set; }

    public long PeakInTurn { get; set; }

    public long MovedInTurn { get; set; }

    /// <summary>What it is expected to need in this turn.</summary>
    public long ExpectedBytes { get; set; }

    public bool HasTurn => State is TransferState.Going or TransferState.Overdrawing;

    /// <summary>The room that is kept for it.</summary>
    public long ReservedBytes => HasTurn ? Math.Max(0, ExpectedBytes - HeldBytes) : 0;

    /// <summary>Bytes in and out that the queue hasn't heard of. This and the rest are for the connection's own thread.</summary>
    public long UnreportedBytes { get; set; }

    public bool IsStalled => _looksWithoutProgress > LooksUntilStalled;

    public void CountMoved(long bytes)
    {
        UnreportedBytes += bytes;
        CountProgress(bytes);
    }

    /// <param name="awaitsPeer">Whether it is the peer's move.</param>
    /// <param name="delivery">A slow reader's progress shows here long before the socket takes more.</param>
    public void Look(bool awaitsPeer, Delivery? delivery)
    {
        if (delivery is { AcknowledgedBytes: var acknowledged })
        {
            CountProgress(Math.Max(0, acknowledged - _acknowledgedBytes));
            _acknowledgedBytes = acknowledged;
        }
        _looksWithoutProgress = awaitsPeer ? _looksWithoutProgress + 1 : 0;
    }

    private void CountProgress(long bytes)
    {
        _movedSinceProgress += bytes;
        if (_movedSinceProgress < ProgressBytes) return;

        _movedSinceProgress = 0;
        _looksWithoutProgress = 0;
    }
}
