using System.Diagnostics;
using static TcpKv.Engine.Core.BufferBudget;

namespace TcpKv.Engine.Core;

/// <summary>One connection's share of the <see cref="BufferBudget"/>: what it has booked, and what it may do while memory is short.</summary>
internal struct BufferAccount
{
    private Transfer? _transfer;
    private int _bookedBytes;
    private Allowance _allowance;
    private bool _hasReceived;

    private enum Allowance : byte
    {
        /// <summary>Memory isn't short.</summary>
        Plenty,

        /// <summary>Small reads and little output.</summary>
        Small,
        Waiting,
        Turn,

        /// <summary>A turn with small reads, so that little of the next frame comes in with the end of this one.</summary>
        Overdraft,
    }

    public readonly bool IsRationed => _allowance != Allowance.Plenty;

    public readonly bool IsWaiting => _allowance == Allowance.Waiting;

    /// <summary>Whether the handler has put a request off until the connection has a turn.</summary>
    public bool WantsTurn { get; private set; }

    /// <summary>The most that the next read should take.</summary>
    public readonly int ReceiveLimit => _allowance is Allowance.Plenty or Allowance.Turn ? int.MaxValue : SmallBytes;

    /// <summary>Whether the handler may write the next part of a long reply. One that holds much frees memory by it.</summary>
    public readonly bool MayStream => _allowance is not (Allowance.Small or Allowance.Waiting) || _transfer?.HeldBytes > SmallBytes;

    public void CountReceived(int bytes)
    {
        _hasReceived = true;
        _transfer?.CountMoved(bytes);
    }

    public readonly void CountSent(int bytes) => _transfer?.CountMoved(bytes);

    /// <summary>Whether the handler may take on something large. If not, it gets no frames until it may.</summary>
    public bool TryGrow(Connection connection)
    {
        WantsTurn = _allowance switch
        {
            Allowance.Plenty => connection.Server.Budget.IsShort,
            Allowance.Overdraft => false,

            // The queue hears of each large thing before the next.
            Allowance.Turn => connection.Handler.HeldBytes > _transfer!.HeldBytes + SmallBytes,
            _ => true,
        };
        return !WantsTurn;
    }

    /// <summary>Brings the booking up to date. Returns whether it has grown.</summary>
    public bool Book(Connection connection)
    {
        long held = IncomingBytes(connection) + connection.Output.Capacity + (connection.Stage?.Wire.Capacity ?? 0);
        int change = (int)Math.Min(held, int.MaxValue) - _bookedBytes;
        if (change == 0) return false;

        _bookedBytes += change;
        connection.Worker.Book(change);
        return change > 0;
    }

    /// <summary>The end of a turn. It may close the connection.</summary>
    public void Settle(Connection connection)
    {
        bool hasGrown = Book(connection);
        if (IsRationed || WantsTurn || connection.Server.Budget.IsShort) SettleWhileShort(connection, hasGrown);
        _hasReceived = false;
    }

    /// <summary>The start of a turn, which the queue may have asked for. It may close the connection.</summary>
    public void HearFromQueue(Connection connection)
    {
        if (_transfer?.State == TransferState.Evicted) Evict(connection);
        else Ration(connection);
    }

    /// <summary>Sets what the connection may do until it next settles.</summary>
    public void Ration(Connection connection)
    {
        _allowance = _transfer?.State switch
        {
            TransferState.Waiting or TransferState.Evicted => Allowance.Waiting,
            TransferState.Going => Allowance.Turn,
            TransferState.Overdrawing => Allowance.Overdraft,
            _ => connection.Server.Budget.IsShort ? Allowance.Small : Allowance.Plenty,
        };
        if (_allowance is not (Allowance.Small or Allowance.Waiting)) WantsTurn = false;
        connection.Output.Bound = _allowance is Allowance.Small or Allowance.Waiting ? SmallBytes : Output.UsualBound;
    }

    public readonly void Look(Connection connection, Delivery? delivery) => _transfer?.Look(AwaitsPeer(connection), delivery);

    /// <summary>A buffer that the kernel is still sending from stays booked until the send has ended.</summary>
    public void Close(Connection connection)
    {
        Debug.Assert(connection.State == ConnectionState.Closed, "Only a closed connection is sure to want no more.");
        Book(connection);
        LeaveQueue(connection);
    }

    private static long IncomingBytes(Connection connection) =>
        (long)connection.Input.Capacity + connection.Handler.HeldBytes + (connection.Stage?.HeldBytes ?? 0);

    // A client that sends nothing because it waits for a reply isn't stalling.
    private static bool AwaitsPeer(Connection connection) => connection.Output.IsSendInFlight
        || (connection.State == ConnectionState.Open && connection.WantsInput
            && (connection.HasPartOfFrame || !connection.IsReplyOwed || connection.Handler.Current is { WaitsForInput: true }));

    private static void Evict(Connection connection)
    {
        connection.Server.Log.BufferHolderClosed(connection.Server.Budget.Limit >> 20);
        connection.Abort(CloseReason.BufferLimit);
    }

    private void SettleWhileShort(Connection connection, bool hasGrown)
    {
        BufferBudget budget = connection.Server.Budget;
        long held = _bookedBytes + connection.BytesWithHandle;
        bool isLarge = held > SmallBytes;
        if (hasGrown && _transfer is not { HasTurn: true } && (isLarge || !connection.Input.IsEmpty)
            && budget.Transfers.UsedWithoutOverdraft - held > budget.Ceiling)
        {
            Evict(connection);
            return;
        }

        bool wantsToStream = !isLarge && connection.Output.WantsWritable && connection.Handler.IsActive;
        if (budget.IsShort && (isLarge || wantsToStream || WantsTurn))
        {
            bool wantsToRead = _hasReceived && connection.State == ConnectionState.Open && IncomingBytes(connection) > SmallBytes;
            _transfer ??= budget.Transfers.Join(connection);
            budget.Transfers.Report(_transfer, held, wantsToRead || wantsToStream || WantsTurn);
        }
        else
        {
            LeaveQueue(connection);
        }

        Ration(connection);
        if (_transfer is not null && (!IsWaiting || AwaitsPeer(connection))) connection.Deadlines.LookBy(connection.Now + Transfer.LookTicks);
    }

    private void LeaveQueue(Connection connection)
    {
        if (_transfer is null) return;

        connection.Server.Budget.Transfers.Leave(_transfer);
        _transfer = null;
    }
}
