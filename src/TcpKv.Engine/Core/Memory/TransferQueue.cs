using System.Diagnostics;

namespace TcpKv.Engine.Core;

/// <summary>Deals out turns to large transfers while memory is short, and evicts the stalled. Any thread may call it.</summary>
internal sealed class TransferQueue(BufferBudget budget)
{
    private const long LeastExpectedBytes = 64 * 1024;

    // A transfer that has moved this many times what it holds has finished something, though it never shrank.
    private const int TurnoversPerTurn = 4;

    private readonly Lock _gate = new();
    private readonly HashSet<Transfer> _all = [];
    private readonly LinkedList<Transfer> _waiting = [];
    private volatile Transfer? _overdrawing;
    private long _reservedBytes;
    private long _expectedBytes = 1 << 20;
    private bool _isNewestNext;

    public int Waiting => _waiting.Count;

    /// <summary>What is used, apart from the one transfer that may go beyond the budget.</summary>
    public long UsedWithoutOverdraft => budget.Used - (_overdrawing?.HeldBytes ?? 0);

    private long Room => budget.Limit - budget.Used - _reservedBytes;

    public Transfer Join(Connection connection)
    {
        var transfer = new Transfer(connection);
        lock (_gate) _all.Add(transfer);
        return transfer;
    }

    public void Leave(Transfer transfer)
    {
        lock (_gate)
        {
            Change(transfer, TransferState.Holding);
            _all.Remove(transfer);
            DealTurns();
        }
    }

    /// <summary>Hears what a transfer holds at the end of its connection's turn, and whether it is growing.</summary>
    public void Report(Transfer transfer, long heldBytes, bool wantsMore)
    {
        lock (_gate)
        {
            if (transfer.State == TransferState.Evicted) return;

            _reservedBytes -= transfer.ReservedBytes;
            transfer.HeldBytes = heldBytes;
            transfer.PeakInTurn = Math.Max(transfer.PeakInTurn, heldBytes);
            transfer.MovedInTurn += transfer.UnreportedBytes;
            transfer.UnreportedBytes = 0;
            _reservedBytes += transfer.ReservedBytes;

            if (transfer.HasTurn && HasUsedItsTurn(transfer)) Change(transfer, TransferState.Holding);
            if (transfer.State == TransferState.Overdrawing && Room >= 0) Change(transfer, TransferState.Going);
            if (wantsMore && transfer.State == TransferState.Holding)
            {
                Change(transfer, TransferState.Waiting);
                _waiting.AddLast(transfer.Place);
            }
            else if (wantsMore && transfer.State == TransferState.Going && budget.Used >= budget.Limit)
            {
                Change(transfer, TransferState.Waiting);
                _waiting.AddFirst(transfer.Place);
            }
            DealTurns();
        }
    }

    /// <summary>Evicts stalled transfers, largest first, until those that wait have room, or the budget holds again.</summary>
    public void Sweep()
    {
        lock (_gate)
        {
            DealTurns();
            bool isAnyWaiting = Waiting > 0;
            long neededBytes = isAnyWaiting ? Waiting * _expectedBytes - Room : UsedWithoutOverdraft - budget.Limit;
            if (neededBytes <= 0) return;

            IEnumerable<Transfer> stalled = _all.Where(transfer => transfer.IsStalled && (isAnyWaiting || transfer != _overdrawing));
            foreach (Transfer transfer in stalled.OrderByDescending(transfer => transfer.HeldBytes))
            {
                neededBytes -= transfer.HeldBytes + transfer.ReservedBytes;
                Change(transfer, TransferState.Evicted);
                transfer.Connection.RequestTurn();
                if (neededBytes <= 0) break;
            }
        }
    }

    private static bool HasUsedItsTurn(Transfer transfer)
    {
        if (transfer.MovedInTurn == 0) return false;

        bool hasTurnedOver = transfer.MovedInTurn >= TurnoversPerTurn * transfer.PeakInTurn;
        if (transfer.State == TransferState.Going) return hasTurnedOver || transfer.HeldBytes <= transfer.PeakInTurn / 2;

        // An overdraft passes on only once it is paid back, or one after another would add to it.
        return transfer.HeldBytes <= transfer.HeldAtTurnsStart && (hasTurnedOver || transfer.HeldBytes < transfer.PeakInTurn);
    }

    private void DealTurns()
    {
        // The oldest and the newest go by turns: nobody starves, and a crowd that came first doesn't hold up a newcomer.
        while ((_isNewestNext ? _waiting.Last : _waiting.First)?.Value is { } next)
        {
            long expectedBytes = Math.Max(_expectedBytes, next.HeldBytes + LeastExpectedBytes);
            bool fits = expectedBytes - next.HeldBytes <= Room;
            if (!fits && _overdrawing is not null) return;

            _isNewestNext = !_isNewestNext;
            next.ExpectedBytes = expectedBytes;
            next.HeldAtTurnsStart = next.HeldBytes;
            next.PeakInTurn = next.HeldBytes;
            next.MovedInTurn = 0;
            Change(next, fits ? TransferState.Going : TransferState.Overdrawing);
            next.Connection.RequestTurn();
        }
    }

    /// <summary>Keeps the sums right. The caller puts a transfer that begins to wait into the line.</summary>
    private void Change(Transfer transfer, TransferState state)
    {
        if (transfer.State == TransferState.Waiting) _waiting.Remove(transfer.Place);
        if (transfer.State == TransferState.Overdrawing) _overdrawing = null;
        if (transfer.HasTurn && state is TransferState.Holding or TransferState.Evicted)
            _expectedBytes = Math.Max(LeastExpectedBytes, (_expectedBytes + transfer.PeakInTurn) / 2);

        _reservedBytes -= transfer.ReservedBytes;
        transfer.State = state;
        _reservedBytes += transfer.ReservedBytes;
        Debug.Assert(_reservedBytes >= 0, "More was released than was reserved.");
        if (state != TransferState.Overdrawing) return;

        Debug.Assert(_overdrawing is null, "Only one transfer may go beyond the budget.");
        _overdrawing = transfer;
    }
}
