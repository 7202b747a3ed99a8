namespace TcpKv.Engine.Core;

/// <summary>What keeps a connection from giving its memory back.</summary>
internal enum Awaiting : byte
{
    /// <summary>The handler, or a permit. That is never the peer's fault.</summary>
    Server,
    NextFrame,
    RestOfFrame,

    /// <summary>The peer has output to take.</summary>
    Reader,
}

/// <summary>
/// A connection that holds or wants a large buffer while memory is short. It has the connection's permits, and notices if its peer stalls.
/// Only <see cref="HeldBytes"/>, <see cref="IsStalled"/> and <see cref="Evict"/> are for other threads.
/// </summary>
internal sealed class BufferHolder(BufferBudget budget, Connection connection, long baseline)
{
    // While handlers keep their frames beyond the limit, one more frame is let in at each check.
    public const long CheckTicks = 200 * TimeSpan.TicksPerMillisecond;

    // Half a minute. More memory is a risk by then, but a wait with no end would be certain harm.
    private const int SweepsPerPermitAtCeiling = 120;

    private volatile bool _isStalled;
    private volatile bool _isEvicted;
    private int _idleChecks;
    private long _acknowledgedBytes;

    public Permit Input { get; } = new(budget.InputPermits, connection, baseline);

    public Permit Output { get; } = new(budget.OutputPermits, connection, baseline);

    public long HeldBytes { get; private set; }

    public bool IsStalled => _isStalled;

    public bool MustClose => _isEvicted && _isStalled;

    public bool HasPermit => Input.IsGranted || Output.IsGranted;

    public bool IsWaitingToRead => Input.IsRequested && !Input.IsGranted;

    public void Evict()
    {
        _isEvicted = true;
        connection.Schedule();
    }

    /// <summary>A byte was received or sent, or the connection isn't waiting for its peer.</summary>
    public void NoteProgress()
    {
        _idleChecks = 0;
        _isStalled = false;
        _isEvicted = false;
    }

    public void Measure(long heldBytes)
    {
        HeldBytes = heldBytes;
        Input.Measure(heldBytes);
        if (Output.IsRequested) Output.Measure(heldBytes);
        else Output.Reset(heldBytes);
    }

    /// <param name="awaiting">What the connection is waiting for.</param>
    /// <param name="delivery">A slow reader's progress shows here long before the socket takes more.</param>
    public void Check(Awaiting awaiting, Delivery? delivery)
    {
        if (delivery is { AcknowledgedBytes: var acknowledged } && acknowledged != _acknowledgedBytes)
        {
            _acknowledgedBytes = acknowledged;
            NoteProgress();
        }

        // A peer may send nothing until it has read the output that the kernel still has.
        bool isReading = awaiting == Awaiting.Reader || delivery is { IsOutstanding: true };
        if (awaiting != Awaiting.Server) _isStalled = ++_idleChecks > (isReading ? budget.ChecksUntilReaderStalls : budget.ChecksUntilSenderStalls);

        if (Input.IsGranted && !MayKeep(Input, awaiting)) Input.Reset(HeldBytes);
        if (Output.IsGranted && !MayKeep(Output, awaiting)) Output.Reset(HeldBytes);
    }

    public void Close()
    {
        Input.Reset(0);
        Output.Reset(0);
        budget.Unregister(this);
        budget.BalancePermits();
    }

    private bool MayKeep(Permit permit, Awaiting awaiting)
    {
        if (!permit.HasGrown) return false;
        if (budget.Used > budget.Ceiling && permit.Age < SweepsPerPermitAtCeiling) return true;

        // A handler may be waiting for the very connection that is next.
        if (awaiting == Awaiting.Server) return false;

        // Beyond the limit, each permit that passed on would add to the excess. A peer either finishes or is evicted.
        bool isYoung = permit.Age < PermitQueue.SweepsUntilSlow;
        return budget.IsFull ? isYoung || awaiting != Awaiting.NextFrame : isYoung && _idleChecks <= 1;
    }
}
