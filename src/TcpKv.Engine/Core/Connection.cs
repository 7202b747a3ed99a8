using System.Buffers;
using System.Diagnostics;
using System.Net;

namespace TcpKv.Engine.Core;

/// <summary>
/// The life cycle that every model runs, which joins a connection's parts. It has no socket and no clock of its own.
/// A model derives from it, reports what happened (<see cref="Receive"/>, <see cref="ReceiveEnd"/>,
/// <see cref="SendCompleted"/>, <see cref="Abort(Worker, CloseReason)"/>), then calls <see cref="Advance"/>. Those calls
/// come from one thread at a time; only <see cref="Schedule"/> is thread-safe.
/// </summary>
internal abstract class Connection(Listener listener)
{
    // The parts are structs in fields, so that an idle connection is one small object. A helper is lent those that it needs.
    private Input _input;
    private Output _output = new();
    private Deadlines _deadlines = new();
    private HandlerInvoker _handler;
    private BufferAccount _account;

    private ConnectionHandle? _handle;
    private int _isScheduled;
    private volatile bool _isWakeWaiting;
    private bool _isAbortWaiting;
    private bool _skipsLinger;
    private bool _isCountedAsPaused;
    private byte _reason;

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

    public CloseReason Reason { get => (CloseReason)_reason; private set => _reason = (byte)value; }

    /// <summary>This connection's index in its model's <see cref="DeadlineHeap"/>.</summary>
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
    public bool IsInCallOnThisThread => Worker.IsCalling(this);

    /// <summary>What the handler may do during a call.</summary>
    public Outbox Outbox => new(this, ref _input, ref _output, ref _handler, ref _deadlines);

    /// <summary>Whether the peer's FIN has been read.</summary>
    public bool HasInputEnded => _input.HasEnded;

    /// <summary>Whether the peer's FIN has been read, and the handler has seen all that came before it.</summary>
    public bool IsInputSpent => _input.HasEnded && !_input.IsUnanswered;

    /// <summary>When a stage's handshake runs out of time. The stage stops this clock while the delay is its own.</summary>
    public long HandshakeDue
    {
        get => _deadlines.PhaseDue;
        set => _deadlines.PhaseDue = value;
    }

    public bool IsHandshaking => !_handler.HasStarted || (State == ConnectionState.Open && Stage is { IsUpgrading: true });

    /// <summary>Whether reading has paused only because the peer doesn't take its pushes.</summary>
    public bool IsHeldUpByPushes => State == ConnectionState.Open && _output.IsFull && _output.HasOnlyPushes
        && !_input.IsPaused && !_input.IsUnanswered && !_account.IsWaitingToRead;

    /// <summary>The most that the next read should take.</summary>
    public int ReceiveLimit => _account.ReceiveLimit;

    /// <summary>Whether the handler has more of a long reply to write.</summary>
    public bool IsStreaming => _output.WantsWritable;

    public StreamStage? ActiveStage => Stage is { IsTransparent: false } stage ? stage : null;

    /// <summary>What other threads have left with the handle. The handle books it.</summary>
    public long BytesWithHandle => _handle?.HeldBytes ?? 0;

    /// <summary>
    /// Whether the model should read, up to <see cref="ReceiveLimit"/>. A closing connection reads too, and
    /// drops what it gets: a peer that writes everything before it reads would otherwise never see its replies.
    /// </summary>
    public bool WantsInput => State != ConnectionState.Closed && !_input.HasEnded
        && (State != ConnectionState.Open || (HasUseForInput && !_account.IsWaitingToRead));

    public bool HasUseForInput => CanTakeFrames && !_input.IsUnanswered && CanStageTakeInput;

    public bool CanTakeFrames =>
        !_input.IsRefused && !_input.IsPaused && !_output.IsFull && !_account.IsWaitingToGrow
        && _output.PendingReplies < Listener.Options.MaxPendingReplies;

    public bool HasPartOfFrame => _input.HasPartOfFrame || ActiveStage is { HasPartOfRecord: true };

    public bool IsReplyOwed => _output.PendingReplies > 0 || (_handler.IsActive && (_handler.OwesReplies || _output.WantsWritable));

    /// <summary>Whether the end of the send in flight would let anything else happen.</summary>
    public bool IsWaitingOnSend => State != ConnectionState.Open || _output.HasWritten || _output.WantsWritable || _output.IsFull
        || _account.IsShort || Stage is { Wire.IsEmpty: false };

    /// <summary>Whether the model may still hold bytes after it has said that they were sent.</summary>
    protected virtual bool BuffersOutput => false;

    protected bool HandlerWaitsForInput => _handler.Current is { WaitsForInput: true };

    private BufferLimiter Limiter => new(this, ref _account, in _input, ref _output, in _handler);

    private FrameFeed Feed => new(this, ref _input, ref _handler, ref _deadlines);

    private Sender Sender => new(this, ref _output, ref _deadlines);

    private Timekeeper Timekeeper => new(this, ref _deadlines, in _handler, in _output);

    // A stage can answer the peer by itself, and a peer that reads none of that is paused like any other.
    private bool CanStageTakeInput => ActiveStage is not { } stage || (stage.WantsInput && stage.Wire.Length < _output.Bound);

    private bool CanCallWritable => _output.CanCallWritable && _handler.IsActive && !_account.IsWaitingToStream;

    private bool CanOfferHeldInput => _input.IsUnanswered && CanTakeFrames;

    /// <summary>The first call, once the model has a slot from <see cref="Admission"/>. The connection gives the slot back.</summary>
    public void Start(Worker worker)
    {
        Enter(worker);
        if (Server.Budget.IsShort) Limiter.BeginRun();
        try
        {
            Traffic.Accepted++;
            Stage ??= Listener.CreateStage(this);
        }
        catch (OutOfMemoryException)
        {
            Abort(CloseReason.OutOfResources);
        }
        if (State != ConnectionState.Open) return;

        _deadlines.NoteActivity(Now);
        if (ActiveStage is null) Establish();
        else if (Timeouts.HandshakeTicks > 0) _deadlines.PhaseDue = Now + Timeouts.HandshakeTicks;
    }

    /// <summary>Bytes that arrive after <see cref="WantsInput"/> turned false are kept, so a model need not cancel a read.</summary>
    public void Receive(Worker worker, ReadOnlySpan<byte> bytes)
    {
        Enter(worker);
        _handle?.BytesReceived += bytes.Length;
        _account.NoteReceived();
        try
        {
            Traffic.BytesReceived += bytes.Length;
            if (State == ConnectionState.Open && ActiveStage is { } stage)
            {
                if (stage.IsUpgrading) new StageUpgrade(this, stage, ref _input).PassHeldInput();
                stage.HasBegun = true;
                stage.Receive(this, bytes);
            }
            else
            {
                Deliver(bytes);
            }
        }
        catch (OutOfMemoryException)
        {
            Abort(CloseReason.OutOfResources);
        }
    }

    /// <summary>Shows the handler bytes that <see cref="Receive"/> is about to get.</summary>
    public void Prefetch(ReadOnlySpan<byte> bytes, int pass)
    {
        if (State == ConnectionState.Open && ActiveStage is null) Feed.Prefetch(bytes, pass);
    }

    /// <summary>The peer's FIN.</summary>
    public void ReceiveEnd()
    {
        _input.End();
        if (ActiveStage is null) DeliverEnd();
    }

    /// <summary>Ends the send in flight, which took <paramref name="count"/> more bytes. What is left is sent again.</summary>
    public void SendCompleted(Worker worker, int count)
    {
        Enter(worker);
        Sender.Complete(count);
        Limiter.Book();
    }

    /// <summary>
    /// Does one bounded round of whatever is possible now. Each step has its own condition, and whatever a later one makes
    /// possible gets another run, so the order saves time but decides nothing, and one connection can't hold its thread.
    /// </summary>
    public void Advance(Worker worker)
    {
        if (State == ConnectionState.Closed) return;

        Enter(worker);
        _output.HasOwnPush = false;
        try
        {
            HearFromOutside();
            if (State < ConnectionState.Flushing) RunHandler();
            if (_isAbortWaiting) Abort(Reason);
            if (State < ConnectionState.Lingering) Sender.Flush();
            if (State >= ConnectionState.Flushing) ContinueClosing();
            if (State != ConnectionState.Closed) Limiter.EndRun(ref _deadlines);
            if (State != ConnectionState.Closed) PlanNextRun();
        }
        catch (OutOfMemoryException)
        {
            Abort(CloseReason.OutOfResources);
        }
    }

    /// <summary>Has <see cref="Advance"/> called soon. Any thread may ask.</summary>
    public void Schedule()
    {
        if (Interlocked.Exchange(ref _isScheduled, 1) == 0) Enqueue();
    }

    /// <summary>Like <see cref="Schedule"/>, but leaves the waking of a sleeping loop to the caller, who may have more to queue.</summary>
    public IWakeable? ScheduleWithoutWake() => Interlocked.Exchange(ref _isScheduled, 1) == 0 ? EnqueueWithoutWake() : null;

    /// <summary>Has <see cref="FrameHandler.OnWake"/> called soon, even if the output is full. Any thread may ask.</summary>
    public void Wake()
    {
        _isWakeWaiting = true;
        Schedule();
    }

    /// <summary>The model calls this as it begins the run that <see cref="Enqueue"/> asked for.</summary>
    public void BeginScheduledRun() => Interlocked.Exchange(ref _isScheduled, 0);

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
        _handler.End();
        _isAbortWaiting = true;
    }

    public void StartTls() => new StageUpgrade(this, CreateTlsStage(), ref _input).Begin(ref _output);

    /// <summary>Makes the handler and greets it: at once, or when the stage's handshake is over. After an upgrade, wakes it.</summary>
    public void Establish()
    {
        Debug.Assert(State == ConnectionState.Open, "A connection that is closing gets no handler.");
        _deadlines.PhaseDue = ServerContext.Never;
        _deadlines.NoteActivity(Now);
        if (Stage is { IsUpgrading: true } stage)
        {
            new StageUpgrade(this, stage, ref _input).End();
            return;
        }
        try
        {
            Listener.Options.Group?.Add(Handle);
            _handler.Create(this, Worker);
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
            _deadlines.NoteActivity(Now);
            Feed.Deliver(bytes);
        }
    }

    public void DeliverEnd() => BeginFinishing(CloseReason.PeerClosed);

    /// <summary>Begins an orderly close. The input already read is still handled.</summary>
    public void BeginFinishing(CloseReason reason)
    {
        if (State != ConnectionState.Open) return;

        State = ConnectionState.Finishing;
        Reason = reason;
        if (Stage is not { IsUpgrading: true }) return;

        _input.Refuse();
        _deadlines.PhaseDue = ServerContext.Never;
    }

    /// <summary>Begins an orderly close in which even the input already read is dropped.</summary>
    public void RefuseInput(CloseReason reason)
    {
        _input.Refuse();
        BeginFinishing(reason);
    }

    public void CloseWithoutLinger()
    {
        // A stage's peer may have a close_notify of its own on the way.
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
            if (_handler.IsActive) _handler.Call(callback, this, Worker);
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
        _handler.End();
        _skipsLinger = false;
    }

    /// <summary>A push from inside a call to this connection's own handler must go before what that call writes next.</summary>
    public void NotePush()
    {
        if (IsInCallOnThisThread) _output.HasOwnPush = true;
    }

    public void CountOutgoing(int bytes)
    {
        Traffic.BytesSent += bytes;
        _handle?.BytesSent += bytes;
    }

    public void NoteSent() => _account.Holder?.NoteProgress();

    public bool TryGrow() => Limiter.TryGrow();

    /// <summary>Tells the budget what the kernel knows of the output.</summary>
    public void CheckProgress(Delivery? delivery) => Limiter.CheckProgress(delivery);

    /// <inheritdoc cref="Send"/>
    public bool SendToSocket(ArraySegment<byte> bytes, bool isLast, out int sent) => Send(bytes, isLast, out sent);

    public void Arm(long due)
    {
        _deadlines.Armed = due;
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

    /// <summary>Arranges for <see cref="BeginScheduledRun"/> and <see cref="Advance"/> to be called. Any thread may call it.</summary>
    protected abstract void Enqueue();

    /// <summary>The same, but may return what must still be woken.</summary>
    protected virtual IWakeable? EnqueueWithoutWake()
    {
        Enqueue();
        return null;
    }

    /// <summary>Asks for <see cref="Advance"/> at <paramref name="due"/>, in place of any earlier request, or for none.</summary>
    protected abstract void ArmDeadline(long due);

    protected abstract IPEndPoint? FindRemoteEndPoint();

    protected virtual StreamStage CreateTlsStage() => Listener.CreateDeferredTlsStage(this);

    private void Enter(Worker worker)
    {
        // On our own loops it never changes, and the comparison is cheaper than the store's write barrier.
        if (Worker != worker) Worker = worker;
    }

    private void HearFromOutside()
    {
        if (_account.IsShort) Limiter.BeginRun();
        if (Server.Phase == ServerPhase.Aborting) Abort(CloseReason.DrainTimeout);
        if (State == ConnectionState.Open && ActiveStage is { } stage)
        {
            if (stage.IsUpgrading) new StageUpgrade(this, stage, ref _input).PassHeldInput();
            if (State == ConnectionState.Open) stage.Advance(this);
        }
        if (Now >= _deadlines.Armed) Timekeeper.Expire();
        if (_handle is { Pending: not Commands.None }) new Inbox(this, _handle, ref _output).Process();
        if (_isWakeWaiting && Interlocked.Exchange(ref _isWakeWaiting, false)) Call(Callback.Wake);
    }

    private void RunHandler()
    {
        if (_output.CanReleaseReply) ReleaseReadyReplies();
        if (CanCallWritable)
        {
            _output.WantsWritable = false;
            Call(Callback.Writable);
        }
        if (CanOfferHeldInput) Feed.OfferHeld();
        if (Server.Phase >= ServerPhase.Draining) ContinueDraining();
        if (State == ConnectionState.Finishing) ContinueFinishing();
    }

    private void ContinueDraining()
    {
        if (IsReplyOwed) Server.StopCallers.Release(this);
        if (State != ConnectionState.Open) return;

        if (Server.Phase != ServerPhase.Draining || !new Drain(this, _handler.Current, ref _input, ref _deadlines).KeepsReading())
            BeginFinishing(CloseReason.Drain);
    }

    private void ReleaseReadyReplies()
    {
        try
        {
            _output.ReleaseReadyReplies(Pool);
        }
        catch (Exception error)
        {
            // Later replies can't follow a gap: the peer would take them for answers to the wrong requests.
            _output.DropPendingReplies(Pool);
            Fail(error);
        }
    }

    private void PlanNextRun()
    {
        bool hasCommands = _handle is { Pending: not Commands.None } && new Inbox(this, _handle, ref _output).HasWork;
        if (_output.CanReleaseReply || CanCallWritable || CanOfferHeldInput || hasCommands) Schedule();
        SetCountedAsPaused(State == ConnectionState.Open && (!CanTakeFrames || _account.IsWaitingToRead));
        if (State == ConnectionState.Finishing && _input.HasEnded) Timekeeper.NotePeerFinished();
        Timekeeper.Plan();
    }

    private void ContinueFinishing()
    {
        if (_input.IsUnanswered) return;

        _input.Clear(Pool);
        if (_handler.IsServing)
        {
            _handler.BeginFinishing();
            Call(Callback.Finish);
        }
        if (IsReplyOwed) return;

        // Detached first, so that every push that was accepted is among the bytes moved.
        _handle?.Detach();
        _handle?.MovePushedBytesTo(ref _output, overtakes: false);
        _handler.End();
        State = ConnectionState.Flushing;
    }

    private void ContinueClosing()
    {
        bool needsNoLinger = _input.HasEnded || _skipsLinger;
        if (State == ConnectionState.Flushing && !_output.IsSendInFlight)
        {
            Debug.Assert(_output.UnsentBytes == 0, "The FIN would overtake output.");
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
            _deadlines.PhaseDue = Now + Timekeeper.LingerTicks;
        }
        else
        {
            _output.BeginSend();
            _deadlines.NoteSendProgress(Now);
        }
    }

    private void Close(bool reset)
    {
        Debug.Assert(State != ConnectionState.Closed, "A connection closes once.");
        State = ConnectionState.Closed;
        _handler.End();
        _handle?.AnnounceClose();
        _handle?.DropHeldBytes();
        _input.Clear(Pool);
        _output.Clear(Pool);
        if (_deadlines.Armed != ServerContext.Never) Arm(ServerContext.Never);
        SetCountedAsPaused(false);
        Server.Closes.Count(Reason);
        Traffic.Closed++;
        try
        {
            _handler.AnnounceClose(this, _output.AbandonedReplies);
        }
        catch (Exception error)
        {
            Server.Log.HandlerFailed(Listener.Options.Name, Handle, error);
        }
        if (_handle?.Activity is { } activity) ConnectionActivity.End(activity, Reason);
        Stage?.Close(this);
        Limiter.Close();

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
