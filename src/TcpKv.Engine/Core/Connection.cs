using System.Buffers;
using System.Diagnostics;
using System.Net;
using TcpKv.Engine.Diagnostics;
using Mail = TcpKv.Engine.ConnectionHandle.Mail;

namespace TcpKv.Engine.Core;

/// <summary>
/// The life cycle that every model runs, which joins a connection's parts. It has no socket and no clock of its own.
/// A model derives from it, reports what happened (<see cref="Receive"/>, <see cref="ReceiveEnd"/>,
/// <see cref="SendCompleted"/>, <see cref="Abort(Worker, CloseReason)"/>), then calls <see cref="Advance"/>. Those calls
/// come from one thread at a time; only <see cref="RequestTurn"/> is thread-safe.
/// </summary>
internal abstract class Connection(Listener listener)
{
    // The parts are structs in fields, so that an idle connection is one small object.
    public Input Input;
    public Output Output = new();
    public Deadlines Deadlines = new();
    public HandlerSeat Handler;
    public BufferAccount Account;

    private ConnectionHandle? _handle;
    private int _turnRequested;
    private volatile bool _isWakeWaiting;
    private bool _isAbortWaiting;
    private bool _skipsLinger;
    private bool _isCountedAsPaused;

    public Listener Listener { get; } = listener;

    public ServerContext Server => Listener.Server;

    /// <summary>The thread that is running the connection now.</summary>
    public Worker Worker { get; private set; } = null!;

    /// <summary>A stage that has done its part may put the next in its place.</summary>
    public StreamStage? Stage { get; set; }

    /// <summary>The port's, unless the handler has set its own.</summary>
    public Timeouts Timeouts => _handle?.OwnTimeouts ?? Listener.Timeouts;

    public ref Traffic Traffic => ref Worker.Traffic.Of(Listener.Index);

    public ConnectionState State { get; private set; }

    public CloseReason Reason { get; private set; }

    /// <summary>This connection's place in its model's <see cref="DeadlineHeap"/>.</summary>
    public int HeapIndex { get; set; } = DeadlineHeap.Absent;

    public virtual ISocketProbe Probe => NoProbe.Instance;

    /// <summary>The system's handle for the socket, valid until the handler has been told of the close, or -1.</summary>
    public virtual nint SocketHandle => -1;

    public ArrayPool<byte> Pool => Worker.Buffers;

    public long Now => Worker.Now;

    public ConnectionHandle Handle => _handle ??= new ConnectionHandle(this);

    public IPEndPoint? RemoteEndPoint => _handle?.RemoteEndPoint ?? Stage?.RemoteEndPoint ?? FindRemoteEndPoint();

    public virtual IPEndPoint? LocalEndPoint => Listener.FindLocalEndPoint(SocketHandle);

    /// <summary>Whether the calling thread is inside a call to this connection's handler.</summary>
    public bool IsInCallOnThisThread => Worker.IsInCallOnThisThread && Worker.Serving == this;

    /// <summary>What other threads have left with the handle. The handle books it.</summary>
    public long BytesWithHandle => _handle?.HeldBytes ?? 0;

    /// <summary>
    /// Whether the model should read, up to <see cref="BufferAccount.ReceiveLimit"/>. A closing connection reads too, and
    /// drops what it gets: a peer that writes everything before it reads would otherwise never see its replies.
    /// </summary>
    public bool WantsInput => State != ConnectionState.Closed && !Input.HasEnded
        && (State != ConnectionState.Open || (CanTakeFrames && !Input.IsUnanswered && !Account.IsWaiting && CanStageTakeInput));

    public bool CanTakeFrames =>
        !Input.IsRefused && !Input.IsPaused && !Output.IsFull && !Account.WantsTurn
        && Output.PendingReplies < Listener.Options.MaxPendingReplies;

    public bool HasPartOfFrame => Input.HasPartOfFrame || ActiveStage is { HasPartOfRecord: true };

    public bool IsReplyOwed => Output.PendingReplies > 0 || (Handler.IsActive && (Handler.OwesReplies || Output.WantsWritable));

    /// <summary>Whether the end of the send in flight would let anything else happen.</summary>
    public bool IsWaitingOnSend => State != ConnectionState.Open || Output.HasWritten || Output.WantsWritable || Output.IsFull
        || Account.IsRationed || Stage is { Wire.IsEmpty: false };

    /// <summary>Whether the model may still hold bytes after it has said that they were sent.</summary>
    protected virtual bool BuffersOutput => false;

    private StreamStage? ActiveStage => Stage is { IsTransparent: false } stage ? stage : null;

    // A stage can answer the peer by itself, and a peer that reads none of that is paused like any other.
    private bool CanStageTakeInput => ActiveStage is not { } stage || (stage.WantsInput && stage.Wire.Length < Output.Bound);

    private bool CanCallWritable => Output.CanCallWritable && Handler.IsActive && Account.MayStream;

    private bool CanOfferHeldInput => Input.IsUnanswered && CanTakeFrames;

    private bool CanTakePushes =>
        !Output.HoldsPushes && !(Listener.Options.PushesOvertakePendingReplies ? Output.IsSocketBehind : Output.IsFull);

    private bool CanCollectMail => _handle is { Waiting: var mail and not Mail.None } && State < ConnectionState.Flushing
        && (((mail & Mail.Bytes) != 0 && CanTakePushes) || ((mail & Mail.Wake) != 0 && !Output.IsSocketBehind));

    /// <summary>The first call, once the model has a slot from <see cref="Admission"/>. The connection gives the slot back.</summary>
    public void Start(Worker worker)
    {
        Enter(worker);
        Account.Ration(this);
        try
        {
            Traffic.Accepted++;
            Stage ??= Listener.Edge.CreateStage(this);
        }
        catch (OutOfMemoryException)
        {
            Abort(CloseReason.OutOfResources);
        }
        if (State != ConnectionState.Open) return;

        if (ActiveStage is null) Establish();
        else if (Timeouts.HandshakeTicks > 0) Deadlines.PhaseDue = Now + Timeouts.HandshakeTicks;
    }

    /// <summary>Bytes that arrive after <see cref="WantsInput"/> turned false are kept, so a model need not cancel a read.</summary>
    public void Receive(Worker worker, ReadOnlySpan<byte> bytes)
    {
        Enter(worker);
        _handle?.BytesReceived += bytes.Length;
        Account.CountReceived(bytes.Length);
        try
        {
            Traffic.BytesReceived += bytes.Length;
            if (State == ConnectionState.Open && ActiveStage is { } stage) stage.Receive(this, bytes);
            else Deliver(bytes);
        }
        catch (OutOfMemoryException)
        {
            Abort(CloseReason.OutOfResources);
        }
    }

    /// <summary>Shows the handler bytes that <see cref="Receive"/> is about to get.</summary>
    public void Prefetch(ReadOnlySpan<byte> bytes, int pass)
    {
        if (State == ConnectionState.Open && ActiveStage is null) FrameFeed.Prefetch(this, bytes, pass);
    }

    /// <summary>The peer's FIN.</summary>
    public void ReceiveEnd()
    {
        Input.End();
        if (ActiveStage is null) DeliverEnd();
    }

    /// <summary>Ends the send in flight, which took <paramref name="count"/> more bytes. What is left is sent again.</summary>
    public void SendCompleted(Worker worker, int count)
    {
        Enter(worker);
        Output.EndSend();
        if (State == ConnectionState.Closed) Output.Clear(Pool);
        else CountSent(count);
        Account.Book(this);
    }

    /// <summary>
    /// Does one bounded round of whatever is possible now. Each step has its own condition, and whatever a later one makes
    /// possible gets another turn, so the order saves time but decides nothing, and one connection can't hold its thread.
    /// </summary>
    public void Advance(Worker worker)
    {
        if (State == ConnectionState.Closed) return;

        Enter(worker);
        Output.HasOwnPush = false;
        try
        {
            HearFromOutside();
            if (State < ConnectionState.Flushing) RunHandler();
            if (_isAbortWaiting) Abort(Reason);
            if (State < ConnectionState.Lingering) SendOutput();
            if (State >= ConnectionState.Flushing) ContinueClosing();
            if (State != ConnectionState.Closed) Account.Settle(this);
            if (State != ConnectionState.Closed) PlanNextTurn();
        }
        catch (OutOfMemoryException)
        {
            Abort(CloseReason.OutOfResources);
        }
    }

    /// <summary>Has <see cref="Advance"/> called soon. Any thread may ask.</summary>
    public void RequestTurn()
    {
        if (Interlocked.Exchange(ref _turnRequested, 1) == 0) ScheduleTurn();
    }

    /// <summary>Like <see cref="RequestTurn"/>, but leaves the waking of a sleeping loop to the caller, who may have more to queue.</summary>
    public IWakeable? QueueTurn() => Interlocked.Exchange(ref _turnRequested, 1) == 0 ? ScheduleTurnQuietly() : null;

    /// <summary>Has <see cref="FrameHandler.OnWake"/> called soon, even if the output is full. Any thread may ask.</summary>
    public void Wake()
    {
        _isWakeWaiting = true;
        RequestTurn();
    }

    /// <summary>The model calls this as it begins the turn that <see cref="ScheduleTurn"/> asked for.</summary>
    public void BeginRequestedTurn() => Interlocked.Exchange(ref _turnRequested, 0);

    public void Abort(Worker worker, CloseReason reason)
    {
        Enter(worker);
        Abort(reason);
    }

    /// <summary>Closes at once, with a reset, and drops whatever is unsent. Not for use during a call to the handler.</summary>
    public void Abort(CloseReason reason)
    {
        if (State == ConnectionState.Closed) return;

        // Once our FIN is out nothing has been lost, so the close keeps the reason that began it.
        bool isComplete = State == ConnectionState.Lingering;
        if (!isComplete) Reason = reason;
        Close(reset: !isComplete);
    }

    /// <summary>Closes with a reset as soon as the call to the handler has returned.</summary>
    public void AbortAfterCall(CloseReason reason)
    {
        if (State >= ConnectionState.Flushing) return;

        RefuseInput(reason);
        Reason = reason;
        Handler.End();
        _isAbortWaiting = true;
    }

    /// <summary>Makes the handler and greets it: at once, or when the stage's handshake is over.</summary>
    public void Establish()
    {
        Debug.Assert(State == ConnectionState.Open, "A connection that is closing gets no handler.");
        Deadlines.PhaseDue = ServerContext.Never;
        Deadlines.NoteActivity(Now);
        try
        {
            Listener.Options.Group?.Add(Handle);
            Handler.Create(this, Worker);
        }
        catch (Exception error)
        {
            Fail(error);
        }
        Call(Callback.Connect);
    }

    /// <summary>Gives the handler bytes from the socket, or from the stage.</summary>
    public void Deliver(ReadOnlySpan<byte> bytes)
    {
        if (State != ConnectionState.Open)
        {
            NoteSpareInput();
        }
        else if (!bytes.IsEmpty)
        {
            Deadlines.NoteActivity(Now);
            FrameFeed.Deliver(this, bytes);
        }
    }

    public void DeliverEnd() => BeginFinishing(CloseReason.PeerClosed);

    /// <summary>Begins an orderly close in which even the input already read is dropped.</summary>
    public void RefuseInput(CloseReason reason)
    {
        Input.Refuse();
        BeginFinishing(reason);
    }

    public void CloseWithoutLinger()
    {
        // A stage's peer may have a farewell of its own on the way.
        _skipsLinger = State == ConnectionState.Open && ActiveStage is null;
        RefuseInput(CloseReason.HandlerClosed);
    }

    /// <summary>The peer has sent more than was used, so a close must linger after all.</summary>
    public void NoteSpareInput() => _skipsLinger = false;

    public void EndLingering() => Close(reset: false);

    public void Call(Callback callback)
    {
        try
        {
            if (Handler.IsActive) Handler.Call(callback, this, Worker);
        }
        catch (Exception error)
        {
            Fail(error);
        }
    }

    /// <summary>The handler has thrown. What it wrote before is still sent.</summary>
    public void Fail(Exception error)
    {
        if (error is not OperationCanceledException || _handle is not { IsAborting: true })
            Server.Log.HandlerFailed(Listener.Options.Name, Handle, error);
        RefuseInput(CloseReason.HandlerFailed);
        Reason = error is OutOfMemoryException ? CloseReason.OutOfResources : CloseReason.HandlerFailed;
        Handler.End();
        _skipsLinger = false;
    }

    /// <summary>Puts what the running call pushed to its own connection ahead of what it is about to write.</summary>
    public void TakeOwnPushes()
    {
        Output.HasOwnPush = false;
        if (!Output.HoldsPushes) _handle!.MovePushedBytesTo(this, overtakes: false);
    }

    public void Arm(long due)
    {
        Deadlines.Armed = due;
        ArmDeadline(due);
    }

    /// <summary>Starts sending. It never blocks, and reports an error as a send in flight followed by an abort.</summary>
    /// <param name="bytes">They stay in place until the send has ended.</param>
    /// <param name="isLast">The FIN follows at once, so both may leave in one packet.</param>
    /// <param name="sent">How many bytes were taken during this call.</param>
    /// <returns>True if all were taken. Otherwise the send is in flight until <see cref="SendCompleted"/>.</returns>
    protected abstract bool Send(ArraySegment<byte> bytes, bool isLast, out int sent);

    /// <summary>Sends FIN. A model that still buffers output returns false, and calls <see cref="SendCompleted"/> to be asked again.</summary>
    protected abstract bool TryShutdownSend();

    /// <summary>Called once. A send in flight must still be reported to <see cref="SendCompleted"/>, which frees its buffer.</summary>
    protected abstract void CloseSocket(bool reset);

    /// <summary>Arranges for <see cref="BeginRequestedTurn"/> and <see cref="Advance"/> to be called. Any thread may call it.</summary>
    protected abstract void ScheduleTurn();

    /// <summary>The same, but may return what must still be woken.</summary>
    protected virtual IWakeable? ScheduleTurnQuietly()
    {
        ScheduleTurn();
        return null;
    }

    /// <summary>Asks for <see cref="Advance"/> at <paramref name="due"/>, in place of any earlier request, or for none.</summary>
    protected abstract void ArmDeadline(long due);

    protected abstract IPEndPoint? FindRemoteEndPoint();

    private void Enter(Worker worker)
    {
        // On our own loops it never changes, and the comparison is cheaper than the store's write barrier.
        if (Worker != worker) Worker = worker;
    }

    private void HearFromOutside()
    {
        if (Account.IsRationed) Account.HearFromQueue(this);
        if (Server.Phase == ServerPhase.Aborting) Abort(CloseReason.DrainTimeout);
        else if (Server.Phase == ServerPhase.Draining) BeginFinishing(CloseReason.Drain);
        if (State == ConnectionState.Open) ActiveStage?.Advance(this);
        if (Now >= Deadlines.Armed) Timekeeper.Expire(this);
        if (_handle is { Waiting: not Mail.None }) CollectMail(_handle);
        if (_isWakeWaiting && Interlocked.Exchange(ref _isWakeWaiting, false)) Call(Callback.Wake);
    }

    private void CollectMail(ConnectionHandle handle)
    {
        Mail mail = handle.Waiting;
        if ((mail & Mail.Abort) != 0) Abort(CloseReason.HandlerClosed);
        if (State >= ConnectionState.Flushing) return;

        if ((mail & Mail.Overflow) != 0)
        {
            Abort(CloseReason.SlowReceiver);
            return;
        }
        if (!Output.IsSocketBehind && handle.Take(Mail.Wake) != 0) Call(Callback.Wake);
        if ((mail & Mail.Bytes) != 0 && CanTakePushes) handle.MovePushedBytesTo(this, Listener.Options.PushesOvertakePendingReplies);
        // The notice stays set, which is what makes the handle refuse later pushes.
        if ((mail & Mail.Close) != 0) RefuseInput(CloseReason.HandlerClosed);
    }

    private void RunHandler()
    {
        if (Output.CanReleaseReply) ReleaseReadyReplies();
        if (CanCallWritable)
        {
            Output.WantsWritable = false;
            Call(Callback.Writable);
        }
        if (CanOfferHeldInput) FrameFeed.OfferHeld(this);
        if (State == ConnectionState.Finishing) ContinueFinishing();
    }

    private void ReleaseReadyReplies()
    {
        try
        {
            Output.ReleaseReadyReplies(Pool);
        }
        catch (Exception error)
        {
            // Later replies can't follow a gap: the peer would take them for answers to the wrong requests.
            Output.DropPendingReplies(Pool);
            Fail(error);
        }
    }

    private void SendOutput()
    {
        while (!Output.IsSendInFlight && (Output.HasBatch || TryBeginBatch()))
        {
            bool isLast = State == ConnectionState.Flushing && !Output.HasWritten && ActiveStage is null or { HasFinished: true };
            if (Send(Output.BeginSend(), isLast, out int sent)) Output.EndSend();
            CountSent(sent);
        }
        // A handler may have asked for room and written nothing.
        if (!Output.HasWritten) Output.DropWritten(Pool);
    }

    private bool TryBeginBatch()
    {
        if (ActiveStage is { } stage)
        {
            if (Output.HasWritten) stage.Encode(this, Output.Written);
            Output.DropWritten(Pool);
            if (State == ConnectionState.Flushing) stage.Finish(this);
            if (State == ConnectionState.Closed || stage.Wire.IsEmpty) return false;

            Output.BeginBatch(ref stage.Wire);
        }
        else
        {
            if (!Output.HasWritten) return false;

            Output.BeginBatch();
        }
        Traffic.BytesSent += Output.UnsentBytes;
        _handle?.BytesSent += Output.UnsentBytes;
        Deadlines.NoteSendProgress(Now);
        return true;
    }

    private void CountSent(int count)
    {
        if (count == 0) return;

        Output.CountSent(count, Pool);
        Account.CountSent(count);
        Deadlines.NoteSendProgress(Now);
        PeerWatch.NoteOutput(this);
    }

    private void PlanNextTurn()
    {
        if (Output.CanReleaseReply || CanCallWritable || CanOfferHeldInput || CanCollectMail) RequestTurn();
        SetCountedAsPaused(State == ConnectionState.Open && (!CanTakeFrames || Account.IsWaiting));
        if (State == ConnectionState.Finishing && Input.HasEnded) Timekeeper.NotePeerFinished(this);
        Timekeeper.Plan(this);
    }

    private void BeginFinishing(CloseReason reason)
    {
        if (State != ConnectionState.Open) return;

        State = ConnectionState.Finishing;
        Reason = reason;
    }

    private void ContinueFinishing()
    {
        if (Input.IsUnanswered) return;

        Input.Clear(Pool);
        if (Handler.IsServing)
        {
            Handler.BeginFinishing();
            Call(Callback.Finish);
        }
        if (IsReplyOwed) return;

        // Detached first, so that every push that was accepted is among the bytes moved.
        _handle?.Detach();
        _handle?.MovePushedBytesTo(this, overtakes: false);
        Handler.End();
        State = ConnectionState.Flushing;
    }

    private void ContinueClosing()
    {
        bool needsNoLinger = Input.HasEnded || _skipsLinger;
        if (State == ConnectionState.Flushing && !Output.IsSendInFlight)
        {
            Debug.Assert(Output.UnsentBytes == 0, "The FIN would overtake output.");
            if (needsNoLinger && !BuffersOutput) Close(reset: false);
            else SendFin();
        }
        if (State == ConnectionState.Lingering && needsNoLinger) Close(reset: false);
    }

    private void SendFin()
    {
        if (TryShutdownSend())
        {
            // Closing with unread input makes the kernel send RST, which discards the replies still queued.
            State = ConnectionState.Lingering;
            Deadlines.PhaseDue = Now + Timekeeper.LingerTicks;
        }
        else
        {
            Output.BeginSend();
            Deadlines.NoteSendProgress(Now);
        }
    }

    private void Close(bool reset)
    {
        Debug.Assert(State != ConnectionState.Closed, "A connection closes once.");
        State = ConnectionState.Closed;
        Handler.End();
        _handle?.AnnounceClose();
        _handle?.DropHeldBytes();
        Input.Clear(Pool);
        Output.Clear(Pool);
        if (Deadlines.Armed != ServerContext.Never) Arm(ServerContext.Never);
        SetCountedAsPaused(false);
        Server.Closes.Count(Reason);
        Traffic.Closed++;
        try
        {
            Handler.AnnounceClose(this, Worker);
        }
        catch (Exception error)
        {
            Server.Log.HandlerFailed(Listener.Options.Name, Handle, error);
        }
        if (_handle?.Activity is { } activity) ConnectionActivity.End(activity, Reason);
        Stage?.Close(this);
        Account.Close(this);

        // The slot is free before the peer can see the close, so that its next connection finds room.
        Server.Admission.Release();
        CloseSocket(reset);
    }

    private void SetCountedAsPaused(bool isPaused)
    {
        if (isPaused == _isCountedAsPaused) return;

        _isCountedAsPaused = isPaused;
        Worker.Counters.Paused += isPaused ? 1 : -1;
    }
}
