using static TcpKv.Engine.Core.BufferBudget;

namespace TcpKv.Engine.Core;

/// <summary>The rules of memory: what a connection counts against the budget, which permits it asks for, and what it may do meanwhile.</summary>
internal readonly ref struct BufferLimiter(
    Connection connection, ref BufferAccount account, in Input input, ref Output output, in HandlerInvoker handler)
{
    // A frame that ends in the second small read needs no permit, so its copy and its echo mustn't cost the connection.
    private const int SparedAtCeilingBytes = 4 * SmallBytes;

    private readonly ref BufferAccount _account = ref account;
    private readonly ref readonly Input _input = ref input;
    private readonly ref Output _output = ref output;
    private readonly ref readonly HandlerInvoker _handler = ref handler;

    private BufferBudget Budget => connection.Server.Budget;

    // Under Kestrel the handler takes all input at once and pauses by itself. So it needs no permit, and is closed only if its peer stalls.
    private bool PausesItself => connection.Server.Options.IsTransport;

    // The handle counts its pushes by itself.
    private long HeldBytes => _account.CountedBytes + (connection.HandleIfMade?.HeldBytes ?? 0);

    // An unfinished frame or record can wait for a permit.
    private long BytesThatCannotWait => (long)_account.CountedBytes - _input.Capacity - (connection.Stage?.HeldBytes ?? 0);

    private Awaiting Awaiting
    {
        get
        {
            if (_output.IsLeaving) return Awaiting.Reader;
            if (connection.State != ConnectionState.Open || !connection.WantsInput) return Awaiting.Server;
            if (connection.HasPartOfFrame) return Awaiting.RestOfFrame;

            // A client that sends nothing because it waits for a reply isn't stalling.
            return connection.IsReplyOwed && _handler.Current is not { WaitsForInput: true } ? Awaiting.Server : Awaiting.NextFrame;
        }
    }

    /// <summary>Brings the connection's share of the budget up to date.</summary>
    public void CountBuffers()
    {
        long bytes = _output.Capacity + _input.Capacity + _handler.HeldBytes;
        if (connection.Stage is { } stage) bytes += stage.HeldBytes + stage.Wire.Capacity;
        int change = (int)Math.Min(bytes, int.MaxValue) - _account.CountedBytes;
        if (change == 0) return;

        _account.CountedBytes += change;
        connection.Worker.CountBufferChange(change);
    }

    /// <summary>The start of a run while memory is short. It may close the connection.</summary>
    public void BeginRun()
    {
        if (_account.Holder is { MustClose: true }) Evict();
        else SetLimits(Budget.IsFull);
    }

    /// <summary>It may close the connection.</summary>
    public void EndRun(ref Deadlines deadlines)
    {
        int countedBefore = _account.CountedBytes;
        CountBuffers();
        if (_account.IsShort || _account.IsWaitingToGrow || Budget.IsShort) EndRunWhileShort(countedBefore, ref deadlines);
        _account.HasReceived = false;
    }

    /// <summary>Whether the handler may take on something large. If not, it gets no frames until it may.</summary>
    public bool TryGrow()
    {
        CountBuffers();
        _account.Holder?.Measure(HeldBytes);
        _account.IsWaitingToGrow = !MayGrow(Budget.IsFull);
        return !_account.IsWaitingToGrow;
    }

    public void CheckProgress(Delivery? delivery) => _account.Holder?.Check(Awaiting, delivery);

    /// <summary>A buffer that the kernel is still sending from stays counted until the send has ended.</summary>
    public void Close()
    {
        CountBuffers();
        DropHolder();
    }

    private void EndRunWhileShort(int countedBefore, ref Deadlines deadlines)
    {
        if (_account.CountedBytes > countedBefore && BytesThatCannotWait > SparedAtCeilingBytes && IsOverCeiling())
        {
            Evict();
            return;
        }

        // What the handler kept before this run is no transfer.
        bool isFull = Budget.IsFull;
        UpdatePermits(baseline: Math.Min(countedBefore, _handler.HeldBytes), isFull);
        SetLimits(isFull);
        if (_account.Holder is not { } holder) return;

        bool awaitsPeer = Awaiting != Awaiting.Server;
        if (!awaitsPeer) holder.NoteProgress();
        if (awaitsPeer || holder.HasPermit) deadlines.CheckBy(connection.Now + BufferHolder.CheckTicks);
    }

    private bool IsOverCeiling() =>
        !PausesItself && _account.Holder is not { HasPermit: true } && Budget.Used - _account.CountedBytes > Budget.Ceiling;

    private void UpdatePermits(long baseline, bool isFull)
    {
        bool wouldStream = _output.WantsWritable && _handler.IsActive && _account.CountedBytes <= SmallBytes;
        bool wantsOutput = isFull && !PausesItself && (_account.IsWaitingToGrow || wouldStream);
        if (!wantsOutput && !(Budget.IsShort && HeldBytes > SmallBytes))
        {
            DropHolder();
            return;
        }

        if (_account.Holder is null) Budget.Register(_account.Holder = new BufferHolder(Budget, connection, baseline));
        BufferHolder holder = _account.Holder;
        holder.Measure(HeldBytes);

        // Only a peer that is sending queues. A silent one is read on, so that its stall or its close shows.
        bool wouldRead = connection.State == ConnectionState.Open && connection.HasUseForInput && !PausesItself;
        holder.Input.Update(isWanted: wouldRead && holder.Input.HasGrown && (_account.HasReceived || holder.Input.IsRequested));
        holder.Output.Update(wantsOutput);
        Budget.BalancePermits();
    }

    // Other threads change the budget and the permits at any moment, and a run must see one state of them.
    private void SetLimits(bool isFull)
    {
        _account.Reading = _account.Holder switch
        {
            null when !isFull && !Budget.IsShort => Reading.Freely,
            { IsWaitingToRead: true } => Reading.Waiting,

            // Beyond the limit, little of the next frame may come in with the end of this one.
            { Input.IsGranted: true } when !isFull => Reading.LargeReads,
            _ => PausesItself ? Reading.LargeReads : Reading.SmallReads,
        };
        bool mayGrow = MayGrow(isFull);
        if (mayGrow) _account.IsWaitingToGrow = false;

        // A connection that holds much memory frees it by writing, and a lower bound on its output would save nothing.
        _account.IsWaitingToStream = !mayGrow && _account.CountedBytes <= SmallBytes;
        bool hasUsualBound = !_account.IsShort || _account.Holder is { HasPermit: true } or { HeldBytes: > Output.UsualBound };
        _output.Bound = hasUsualBound ? Output.UsualBound : SmallBytes;
    }

    private bool MayGrow(bool isFull) => !isFull || PausesItself || _account.Holder is { Output: { IsGranted: true, HasGrown: false } };

    private void DropHolder()
    {
        _account.Holder?.Close();
        _account.Holder = null;
    }

    private void Evict()
    {
        connection.Server.Log.BufferHolderClosed(Budget.Limit >> 20);
        connection.Abort(CloseReason.BufferLimit);
    }
}
