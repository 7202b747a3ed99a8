using System.Buffers;
using System.Net;
using Mail = TcpKv.Engine.ConnectionHandle.Mail;

namespace TcpKv.Engine.Core;

/// <summary>
/// The state machine that every model runs: it has no socket and no clock of its own. A model derives from it, reports
/// what happened (<see cref="Receive"/>, <see cref="ReceiveEnd"/>, <see cref="SendCompleted"/>, <see cref="Abort"/>),
/// then calls <see cref="Advance"/>. Those calls come from one thread at a time; only <see cref="RequestTurn"/> is
/// thread-safe. This file has the life cycle; the other parts have input, output and deadlines.
/// </summary>
internal abstract partial class Connection(Listener listener)
{
    private Worker _worker = null!;
    private FrameHandler? _handler;
    private ConnectionHandle? _handle;
    private int _turnRequested;
    private bool _isHandlerDone;
    private bool _wasFinishAnnounced;
    private bool _skipsLinger;
    private bool _isCountedAsPaused;

    private enum Callback
    {
        Connect,
        Timer,
        Writable,
        Wake,
        Finish,
    }

    public Listener Listener { get; } = listener;

    public ServerContext Server { get; } = listener.Server;

    public ConnectionState State { get; private set; }

    public CloseReason Reason { get; private set; }

    public bool HandlerOwesReplies { get; set; }

    public ConnectionHandle Handle => _handle ??= new ConnectionHandle(this, FindRemoteEndPoint(), Listener.Options.MaxPushBytes);

    public IPEndPoint? RemoteEndPoint => _handle?.RemoteEndPoint ?? FindRemoteEndPoint();

    private ArrayPool<byte> Pool => _worker.Buffers;

    private bool IsReplyOwed => HasPendingReplies || (!_isHandlerDone && (HandlerOwesReplies || _wantsWritable));

    /// <summary>The first call, once the model has a slot from <see cref="Admission"/>. The connection gives the slot back.</summary>
    public void Start(Worker worker)
    {
        Enter(worker);
        worker.Counters.Accepted++;
        _activeAt = worker.Now;
        try
        {
            _handler = Listener.CreateHandler() ?? throw new InvalidOperationException("The handler factory returned null.");
        }
        catch (Exception error)
        {
            Fail(error);
        }
        Call(Callback.Connect);
    }

    /// <summary>
    /// Does one bounded round of whatever is possible now, ending in at most one send.
    /// If more is possible after that it asks for another turn, so that one connection can't hold its thread.
    /// </summary>
    public void Advance(Worker worker)
    {
        if (State == ConnectionState.Closed) return;

        Enter(worker);
        if (Server.Phase != ServerPhase.Running) FollowServerPhase();
        if (worker.Now >= _armedDeadline) ExpireDeadlines();
        if (_handle is { Waiting: not Mail.None }) CollectMail(_handle);
        if (State == ConnectionState.Closed) return;

        if (CanReleaseReply) ReleaseReadyReplies();
        if (CanCallWritable) CallWritable();
        if (CanOfferHeldInput) OfferHeldInput();
        if (State == ConnectionState.Finishing) ContinueFinishing();
        SendOutput();
        if (State > ConnectionState.Finishing) ContinueClosing();
        if (State == ConnectionState.Closed) return;

        if (CanReleaseReply || CanCallWritable || CanOfferHeldInput || CanCollectMail) RequestTurn();
        SetCountedAsPaused(State == ConnectionState.Open && !CanTakeFrames);
        UpdateDeadline();
    }

    /// <summary>Has <see cref="Advance"/> called soon. Any thread may ask.</summary>
    public void RequestTurn()
    {
        if (Interlocked.Exchange(ref _turnRequested, 1) == 0) ScheduleTurn();
    }

    /// <summary>The model calls this as it begins the turn that <see cref="ScheduleTurn"/> asked for.</summary>
    public void BeginRequestedTurn() => Interlocked.Exchange(ref _turnRequested, 0);

    /// <summary>Closes at once, with a reset, and drops whatever is unsent.</summary>
    public void Abort(Worker worker, CloseReason reason)
    {
        if (State == ConnectionState.Closed) return;

        Enter(worker);
        // Once our FIN is out nothing has been lost, so the close keeps the reason that began it.
        bool isComplete = State == ConnectionState.Lingering;
        if (!isComplete) Reason = reason;
        Close(reset: !isComplete);
    }

    public void CountRequests(int count) => _worker.Counters.Requests += count;

    public void CloseWithoutLinger()
    {
        _skipsLinger = State == ConnectionState.Open;
        RefuseInput(CloseReason.HandlerClosed);
    }

    /// <summary>Arranges for <see cref="BeginRequestedTurn"/> and <see cref="Advance"/> to be called. Any thread may call it.</summary>
    protected abstract void ScheduleTurn();

    /// <summary>Sends FIN. A model that still buffers output returns false, and calls <see cref="SendCompleted"/> to be asked again.</summary>
    protected abstract bool TryShutdownSend();

    /// <summary>Called once. A send in flight must still be reported to <see cref="SendCompleted"/>, which frees its buffer.</summary>
    protected abstract void CloseSocket(bool reset);

    protected abstract IPEndPoint? FindRemoteEndPoint();

    private void Enter(Worker worker)
    {
        // On our own loops it never changes, and the comparison is cheaper than the store's write barrier.
        if (_worker != worker) _worker = worker;
    }

    private void FollowServerPhase()
    {
        if (Server.Phase == ServerPhase.Aborting) Abort(_worker, CloseReason.DrainTimeout);
        else BeginFinishing(CloseReason.Drain);
    }

    private bool CanCollectMail => _handle is { Waiting: var mail and not Mail.None } && State < ConnectionState.Flushing
        && (((mail & Mail.Bytes) != 0 && !IsOutputFull) || ((mail & Mail.Wake) != 0 && !IsSocketBehind));

    private void CollectMail(ConnectionHandle handle)
    {
        if (State >= ConnectionState.Flushing) return;

        Mail mail = handle.Waiting;
        if ((mail & Mail.Overflow) != 0)
        {
            Abort(_worker, CloseReason.SlowReceiver);
            return;
        }
        if (!IsSocketBehind && handle.Take(Mail.Wake) != 0) Call(Callback.Wake);
        if ((mail & Mail.Bytes) != 0 && !IsOutputFull) handle.MovePushedBytesTo(this);
        // The notice stays set, which is what makes the handle refuse later pushes.
        if ((mail & Mail.Close) != 0) RefuseInput(CloseReason.HandlerClosed);
    }

    private void BeginFinishing(CloseReason reason)
    {
        if (State == ConnectionState.Open) (State, Reason) = (ConnectionState.Finishing, reason);
    }

    private void ContinueFinishing()
    {
        if (HasUnansweredInput) return;

        if (!_wasFinishAnnounced)
        {
            _wasFinishAnnounced = true;
            _input.Clear(Pool);
            Call(Callback.Finish);
        }
        if (IsReplyOwed) return;

        // Detached first, so that every push that was accepted is among the bytes moved.
        _handle?.Detach();
        _handle?.MovePushedBytesTo(this);
        (State, _isHandlerDone) = (ConnectionState.Flushing, true);
    }

    private void ContinueClosing()
    {
        if (State == ConnectionState.Flushing && !_isSendInFlight && UnsentBytes == 0)
        {
            if ((_hasPeerFinished || _skipsLinger) && !BuffersOutput)
            {
                Close(reset: false);
            }
            else if (TryShutdownSend())
            {
                // Closing with unread input makes the kernel send RST, which discards the replies still queued.
                (State, _lingerUntil) = (ConnectionState.Lingering, _worker.Now + LingerTicks);
            }
            else
            {
                (_isSendInFlight, _sendProgressAt) = (true, _worker.Now);
            }
        }
        if (State == ConnectionState.Lingering && (_hasPeerFinished || _skipsLinger)) Close(reset: false);
    }

    private void Close(bool reset)
    {
        (State, _isHandlerDone) = (ConnectionState.Closed, true);
        _handle?.Detach();
        _handle?.DropPushedBytes();
        _input.Clear(Pool);
        DropOutput();
        if (_armedDeadline != ServerContext.Never) ArmDeadline(_armedDeadline = ServerContext.Never);
        SetCountedAsPaused(false);
        _worker.Counters.Closed[(int)Reason]++;

        AnnounceClose();
        // The slot is free before the peer can see the close, so that its next connection finds room.
        Server.Admission.Release();
        CloseSocket(reset);
    }

    private void AnnounceClose()
    {
        if (_handler is not { } handler) return;

        _handler = null;
        _worker.BeginCall(handler);
        try
        {
            using (handler as IDisposable) handler.OnClose(new CloseInfo(this));
        }
        catch (Exception error)
        {
            Server.Log.HandlerFailed(Listener.Options.Name, error);
        }
        _worker.Running = null;
    }

    private void Call(Callback callback)
    {
        if (_isHandlerDone) return;

        var outbox = new Outbox(this);
        FrameHandler handler = _handler!;
        _worker.BeginCall(handler);
        try
        {
            switch (callback)
            {
                case Callback.Connect: handler.OnConnect(ref outbox); break;
                case Callback.Timer: handler.OnTimer(ref outbox); break;
                case Callback.Writable: handler.OnWritable(ref outbox); break;
                case Callback.Wake: handler.OnWake(ref outbox); break;
                case Callback.Finish: handler.OnFinish(ref outbox); break;
            }
        }
        catch (Exception error)
        {
            Fail(error);
        }
        _worker.Running = null;
    }

    private void Fail(Exception error)
    {
        Server.Log.HandlerFailed(Listener.Options.Name, error);
        RefuseInput(CloseReason.HandlerFailed);
        (Reason, _isHandlerDone, _skipsLinger) = (CloseReason.HandlerFailed, true, false);
    }

    private void SetCountedAsPaused(bool isPaused)
    {
        if (isPaused == _isCountedAsPaused) return;

        _isCountedAsPaused = isPaused;
        _worker.Counters.Paused += isPaused ? 1 : -1;
    }
}
