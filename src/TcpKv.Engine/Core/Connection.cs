using System.Buffers;
using System.Diagnostics;
using System.Net;

namespace TcpKv.Engine.Core;

/// <summary>
/// The life cycle that every model runs, which joins a connection's parts. It has no socket and no clock of its own.
/// A model derives from it, reports what happened (<see cref="Receive"/>, <see cref="ReceiveEnd"/>,
/// <see cref="SendCompleted"/>, <see cref="Abort(Worker, CloseReason)"/>), then calls <see cref="Advance"/>. Those calls
/// come from one thread at a time; only <see cref="ConnectionDriver.Schedule"/> and <see cref="Wake"/> are for any.
/// </summary>
internal abstract class Connection(Listener listener) : ConnectionDriver
{
    // The parts are structs in fields, so that an idle connection is one small object. A helper gets references to those that it needs.
    private Input _input;
    private Output _output = new();
    private Deadlines _deadlines = new();
    private HandlerInvoker _handler;
    private BufferAccount _account;
    private CloseSequence _closing;

    private volatile bool _isWakeWaiting;

    public Listener Listener { get; } = listener;

    public ServerContext Server => Listener.Server;

    /// <summary>The thread that is running the connection now.</summary>
    public Worker Worker { get; private set; } = null!;

    /// <summary>A stage that has done its part may put the next in its place.</summary>
    public StreamStage? Stage { get; set; }

    /// <summary>The port's, unless the handler has set its own.</summary>
    public Timeouts Timeouts => HandleIfMade?.OwnTimeouts ?? Listener.Timeouts;

    public ref Traffic Traffic => ref Worker.Traffic.Of(Listener.Index);

    public ConnectionState State => _closing.State;

    public CloseReason Reason => _closing.Reason;

    public ArrayPool<byte> Pool => Worker.Buffers;

    public long Now => Worker.Now;

    public ConnectionHandle Handle => HandleIfMade ??= new ConnectionHandle(this);

    /// <summary>Null until somebody asks for <see cref="Handle"/>.</summary>
    public ConnectionHandle? HandleIfMade { get; private set; }

    public IPEndPoint? RemoteEndPoint => HandleIfMade?.RemoteEndPoint ?? Stage?.RemoteEndPoint ?? FindRemoteEndPoint();

    public virtual IPEndPoint? LocalEndPoint => Listener.FindLocalEndPoint(this);

    /// <summary>Whether the calling thread is inside a call to this connection's handler.</summary>
    public bool IsInCallOnThisThread => Worker.IsCalling(this);

    /// <summary>What the handler may do during a call.</summary>
    public Outbox Outbox => new(this, ref _input, ref _output, ref _handler, ref _deadlines);

    public BufferLimiter Limiter => new(this, ref _account, in _input, ref _output, in _handler);

    /// <summary>Whether the peer's FIN has been read.</summary>
    public bool HasInputEnded => _input.HasEnded;

    /// <summary>Whether the peer's FIN has been read, and the handler has seen all that came before it.</summary>
    public bool IsInputSpent => _input.HasEnded && !_input.IsUnanswered;

    public bool IsHalfClosed => _output.HalfClose == HalfClose.Sent;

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
    public bool IsStreaming => _output.WantsWritable || _output.HasCopy;

    public StreamStage? ActiveStage => Stage is { IsTransparent: false } stage ? stage : null;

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
        || _output.HalfClose == HalfClose.Requested || _account.IsShort || Stage is { Wire.IsEmpty: false };

    protected bool HandlerWaitsForInput => _handler.Current is { WaitsForInput: true };

    private FrameFeed Feed => new(this, ref _input, ref _handler, ref _deadlines);

    private Sender Sender => new(this, ref _output, ref _deadlines);

    private TimeoutControl TimeoutControl => new(this, ref _deadlines, in _handler, in _output);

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
        HandleIfMade?.BytesReceived += bytes.Length;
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
        Limiter.CountBuffers();
    }

    /// <summary>
    /// Does one bounded round of whatever is possible now. Each step has its own condition, and whatever a later one makes
    /// possible gets another run, so the order saves time but decides nothing, and one connection can't hold its thread.
    /// </summary>
    public void Advance(Worker worker)
    {
        Enter(worker);
        if (State == ConnectionState.Closed)
        {
            CloseSocketIfUnused();
            return;
        }

        _output.HasOwnPush = false;
        try
        {
            HearFromOutside();
            if (State < ConnectionState.Flushing) RunHandler();
            if (_closing.IsAbortWaiting) Abort(Reason);
            if (State < ConnectionState.Lingering) Sender.Flush();
            if (State >= ConnectionState.Flushing && _closing.ContinueClosing(this, ref _output, ref _deadlines)) CloseInOrder();
            if (State != ConnectionState.Closed) Limiter.EndRun(ref _deadlines);
            if (State != ConnectionState.Closed) PlanNextRun();
        }
        catch (OutOfMemoryException)
        {
            Abort(CloseReason.OutOfResources);
        }
    }

    /// <summary>Has <see cref="FrameHandler.OnWake"/> called soon, even if the output is full. Any thread may ask.</summary>
    public void Wake()
    {
        _isWakeWaiting = true;
        Schedule();
    }

    public void Abort(Worker worker, CloseReason reason)
    {
        Enter(worker);
        Abort(reason);
    }

    /// <summary>Closes at once, with a reset, and drops whatever is unsent. Not for use during a call to the handler.</summary>
    public void Abort(CloseReason reason)
    {
        // Once our FIN is out nothing has been lost, so the close keeps the reason that began it.
        if (State == ConnectionState.Lingering) CloseInOrder();
        else if (State != ConnectionState.Closed) Close(reason, reset: true);
    }

    /// <summary>Closes with a reset as soon as the call to the handler has returned.</summary>
    public void AbortAfterCall(CloseReason reason)
    {
        if (State >= ConnectionState.Flushing) return;

        RefuseInput(reason);
        _handler.End();
        _closing.RequestAbort(reason);
    }

    public void StartTls() => new StageUpgrade(this, CreateTlsStage(), ref _input).Begin(ref _output);

    /// <summary>Makes the handler and calls its OnConnect: at once, or when the stage's handshake is over. After an upgrade, wakes it.</summary>
    public void Establish()
    {
        Debug.Assert(State == ConnectionState.Open, "A connection that is closing gets no handler.");
        _deadlines.PhaseDue = ServerContext.Never;
        _deadlines.NoteActivity(Now);
        if (Stage is { IsUpgrading: true } stage) new StageUpgrade(this, stage, ref _input).End();
        else _handler.Start(this);
    }

    /// <summary>Gives the handler bytes from the socket, or from the stage.</summary>
    public void Deliver(ReadOnlySpan<byte> bytes)
    {
        if (!bytes.IsEmpty) _deadlines.NoteActivity(Now);
        if (State != ConnectionState.Open) NoteSpareInput();
        else if (!bytes.IsEmpty) Feed.Deliver(bytes);
    }

    public void DeliverEnd() => BeginFinishing(CloseReason.PeerClosed);

    /// <summary>Begins an orderly close. The input already read is still handled.</summary>
    public void BeginFinishing(CloseReason reason) => _closing.Begin(reason, Stage, ref _input, ref _deadlines);

    /// <summary>Begins an orderly close in which even the input already read is dropped.</summary>
    public void RefuseInput(CloseReason reason)
    {
        _input.Refuse();
        BeginFinishing(reason);
    }

    public void CloseWithoutLinger()
    {
        _closing.SkipLinger(hasStage: ActiveStage is not null);
        RefuseInput(CloseReason.HandlerClosed);
    }

    public void NoteSpareInput() => _closing.NoteSpareInput();

    /// <summary>The last step of an orderly close.</summary>
    public void CloseInOrder() => Close(Reason, reset: false);

    public void Call(Callback callback) => _handler.Call(callback, this);

    /// <summary>The handler has thrown. What it wrote before is still sent.</summary>
    public void Fail(Exception error)
    {
        if (error is not OperationCanceledException || HandleIfMade is not { IsAborting: true })
            Server.Log.HandlerFailed(Listener.Options.Name, Handle, error);
        RefuseInput(CloseReason.HandlerFailed);
        _handler.End();
        _closing.NoteFailure(error);
    }

    /// <summary>A push from inside a call to this connection's own handler must go before what that call writes next.</summary>
    public void NotePush()
    {
        if (IsInCallOnThisThread) _output.HasOwnPush = true;
    }

    public void NoteSent() => _account.Holder?.NoteProgress();

    public void Arm(long due)
    {
        _deadlines.Armed = due;
        ArmDeadline(due);
    }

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
        if (Now >= _deadlines.Armed) TimeoutControl.Expire();
        if (HandleIfMade is { Pending: not Commands.None } handle) new Inbox(this, handle, ref _output).Process();
        if (_isWakeWaiting && Interlocked.Exchange(ref _isWakeWaiting, false)) Call(Callback.Wake);
    }

    private void RunHandler()
    {
        if (_output.CanReleaseReply) Sender.ReleaseReadyReplies();
        if (CanCallWritable)
        {
            _output.WantsWritable = false;
            Call(Callback.Writable);
        }
        if (CanOfferHeldInput) Feed.OfferHeld();
        if (Server.Phase >= ServerPhase.Draining) new Drain(this, ref _handler, ref _input, ref _deadlines).Continue();
        if (State == ConnectionState.Finishing) _closing.ContinueFinishing(this, ref _input, ref _output, ref _handler);
    }

    private void PlanNextRun()
    {
        bool hasCommands = HandleIfMade is { Pending: not Commands.None } handle && new Inbox(this, handle, ref _output).HasWork;
        if (_output.CanReleaseReply || CanCallWritable || CanOfferHeldInput || hasCommands) Schedule();
        _input.CountAsPaused(this, State == ConnectionState.Open && (!CanTakeFrames || _account.IsWaitingToRead));
        if (State == ConnectionState.Finishing && _input.HasEnded) TimeoutControl.NotePeerFinished();
        TimeoutControl.Plan();
    }

    private void Close(CloseReason reason, bool reset)
    {
        _closing.End(reason, reset);
        try
        {
            Teardown.Run(this, ref _input, ref _output, ref _handler, in _deadlines);
        }
        finally
        {
            LeaveSocket();
            CloseSocketIfUnused();
        }
    }

    private void CloseSocketIfUnused()
    {
        if (!TryBeginSocketClose()) return;

        // The slot counts the descriptor. It is free before the peer can see the close, so that its next connection finds room.
        Server.Admission.Release();
        CloseSocket(_closing.EndsWithReset);
    }
}
