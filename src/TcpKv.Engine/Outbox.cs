using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// What a <see cref="FrameHandler"/> can do to its connection during one call.
/// Everything written in answer to one receive leaves in one send.
/// </summary>
public readonly ref struct Outbox
{
    private readonly Connection _connection;
    private readonly ref Input _input;
    private readonly ref Output _output;
    private readonly ref HandlerInvoker _handler;
    private readonly ref Deadlines _deadlines;

    internal Outbox(Connection connection, ref Input input, ref Output output, ref HandlerInvoker handler, ref Deadlines deadlines)
    {
        _connection = connection;
        _input = ref input;
        _output = ref output;
        _handler = ref handler;
        _deadlines = ref deadlines;
    }

    /// <summary>
    /// Whether the unsent output has reached its bound: 128 KiB, or 4 KiB while memory is short. Writing still succeeds,
    /// but the engine stops reading until the peer catches up, and a handler that loops over frames should return.
    /// </summary>
    public bool IsFull => _output.IsFull;

    /// <summary>A monotonic clock: the time since the server was made.</summary>
    public TimeSpan Now => new(_connection.Server.ReadClock());

    /// <summary>A handle to this connection that any thread may keep and use.</summary>
    public ConnectionHandle Connection => _connection.Handle;

    /// <summary>Why the connection is closing, or null while it is open.</summary>
    public CloseReason? CloseReason => _connection.State == ConnectionState.Open ? null : _connection.Reason;

    /// <summary>
    /// Set while the handler has replies still to write from a later call. The connection then isn't idle, and an
    /// orderly close waits. <see cref="WriteWhenReady"/> and <see cref="RequestWritable"/> count by themselves.
    /// </summary>
    public bool OwesReplies
    {
        get => _handler.OwesReplies;
        set => _handler.OwesReplies = value;
    }

    /// <summary>
    /// Set while the peer is in the middle of an exchange of several frames, such as a login or a transaction. A stopping server
    /// then goes on reading, within <see cref="TcpServerOptions.DrainTimeoutSeconds"/>. Clearing it during a drain closes the
    /// connection in order, and no later frame is handled.
    /// </summary>
    public bool IsInConversation
    {
        get => _handler.IsInConversation;
        set
        {
            bool ends = _handler.IsInConversation && !value;
            _handler.IsInConversation = value;

            // A frame that is waiting could begin the next conversation, and a busy peer would never be done.
            if (ends && CloseReason is null && _connection.Server.Phase >= ServerPhase.Draining) _connection.RefuseInput(Engine.CloseReason.Drain);
        }
    }

    /// <summary>
    /// The memory that the handler keeps for this connection, such as the parts of an unfinished message. It counts against
    /// <see cref="TcpServerOptions.MaxBufferMb"/> as the engine's own buffers do, until it is set again or the connection closes.
    /// </summary>
    public long HeldBytes
    {
        get => _handler.HeldBytes;
        set => _handler.HeldBytes = (int)Math.Clamp(value, 0, int.MaxValue);
    }

    /// <summary>
    /// Closes the connection once it has sent nothing, and is owed nothing, for this long; zero is no limit. It starts as
    /// the port's. Time in which the engine wasn't reading doesn't count, unless the cause was pushes that the peer
    /// doesn't take, so it serves as a protocol's keep-alive.
    /// </summary>
    public TimeSpan IdleTimeout
    {
        get => new(_connection.Timeouts.IdleTicks);
        set
        {
            ArgumentOutOfRangeException.ThrowIfLessThan(value, TimeSpan.Zero);
            _connection.Handle.OwnTimeouts = _connection.Timeouts with { IdleTicks = Math.Min(value.Ticks, ServerContext.Never / 2) };
            _deadlines.NoteActivity(_connection.Now);
        }
    }

    /// <summary>Set while a reply is being written in parts, over several calls, so that no push lands inside it.</summary>
    public bool HoldsPushes
    {
        get => _output.HoldsPushes;
        set => (value ? ref InOrder : ref _output).HoldsPushes = value;
    }

    internal bool IsWritable => _handler.IsActive;

    internal int UnsentBytes => _output.UnsentBytes;

    internal Connection Core => _connection;

    internal int MaxFrameBytes => _connection.Listener.Options.MaxFrameBytes;

    /// <summary>The output, once it has what this call pushed to its own connection.</summary>
    private ref Output InOrder
    {
        get
        {
            if (_output.HasOwnPush) TakeOwnPushes();
            return ref _output;
        }
    }

    /// <summary>Room for at least <paramref name="minimumLength"/> bytes. Fill it, then call <see cref="Advance"/>.</summary>
    public Span<byte> GetSpan(int minimumLength) => InOrder.Reserve(minimumLength, _connection.Pool);

    /// <summary>Sends the first <paramref name="count"/> bytes of the span that <see cref="GetSpan"/> just gave.</summary>
    public void Advance(int count) => _output.Commit(count);

    /// <summary>Sends a copy of <paramref name="bytes"/>.</summary>
    public void Write(ReadOnlySpan<byte> bytes) => InOrder.Write(bytes, _connection.Pool);

    /// <summary>
    /// Keeps a slot in the output for the result of asynchronous work: whatever is written later waits behind it.
    /// Reading pauses at <see cref="ListenerOptions.MaxPendingReplies"/>. A task that fails closes the connection after
    /// the replies before it, and the result for a connection that has gone is dropped.
    /// </summary>
    public void WriteWhenReady(Task<byte[]> reply)
    {
        ArgumentNullException.ThrowIfNull(reply);
        InOrder.WriteWhenReady(reply, _connection);
    }

    /// <summary>Adds to the <c>tcpkv.requests</c> metric.</summary>
    public void CountRequests(int count) => _connection.Traffic.Requests += count;

    /// <summary>Asks for one <see cref="FrameHandler.OnTimer"/> call, never early, in place of any asked for before.</summary>
    public void SetTimer(TimeSpan delay) =>
        // The worker's clock may be older than the request.
        _deadlines.TimerDue = _connection.Server.ReadClock() + Math.Clamp(delay.Ticks, 0, ServerContext.Never / 2);

    /// <summary>Withdraws the timer.</summary>
    public void CancelTimer() => _deadlines.TimerDue = ServerContext.Never;

    /// <summary>Asks for one <see cref="FrameHandler.OnWritable"/> call.</summary>
    public void RequestWritable() => _output.WantsWritable = true;

    /// <summary>Stops <see cref="FrameHandler.OnReceive"/> calls, and reading, until <see cref="ResumeInput"/>.</summary>
    public void PauseInput() => _input.IsPaused = true;

    /// <summary>Undoes <see cref="PauseInput"/>. Input that was left unused is offered again.</summary>
    public void ResumeInput() => _input.IsPaused = false;

    /// <summary>
    /// Says that the bytes which this <see cref="FrameHandler.OnReceive"/> call uses end in the middle of a frame,
    /// so that the frame time-out keeps running.
    /// </summary>
    public void ContinueFrame() => _input.IsInsideFrame = true;

    /// <summary>
    /// Ends the input and closes in order: the peer reads every reply and then the end of the stream,
    /// even if it is still sending.
    /// </summary>
    public void Close() => _connection.RefuseInput(Engine.CloseReason.HandlerClosed);

    /// <summary>
    /// Like <see cref="Close"/>, but cheaper, for a peer that is known to have nothing more to send: the engine doesn't
    /// wait for it to close its side. If more bytes do turn up in time, it waits after all.
    /// </summary>
    public void CloseWithoutLinger() => _connection.CloseWithoutLinger();

    /// <summary>Resets the connection as this call returns, and drops whatever is unsent.</summary>
    public void Abort() => _connection.AbortAfterCall(Engine.CloseReason.HandlerClosed);

    /// <summary>
    /// Asks, in <see cref="FrameHandler.OnReceive"/>, before a small request is given a large reply. It is false while
    /// <see cref="TcpServerOptions.MaxBufferMb"/> is used up: leave that frame unused, and it is offered again when there is room.
    /// </summary>
    public bool TryGrow() => _connection.Limiter.TryGrow();

    internal void Push(ReadOnlySpan<byte> bytes) => InOrder.Push(bytes, overtakes: false, _connection.Pool);

    /// <summary>The held bytes were no frame, but the handler now reads them in another way.</summary>
    internal void OfferInputAgain() => _input.BeginOffer();

    /// <summary>The call that held a drain has ended.</summary>
    internal void ReleaseDrain(bool dropsInput)
    {
        // The call has started TLS, and the drain waits for the first request after a handshake.
        if (!_input.HasEndedFrame) return;

        // Frames that were read before the drain are handled while the connection is open, since one may begin a conversation.
        if (dropsInput) _connection.RefuseInput(Engine.CloseReason.Drain);
        else if (!_input.IsUnanswered) _connection.BeginFinishing(Engine.CloseReason.Drain);
    }

    /// <summary>Whether a write would be sent. It throws after <see cref="EndOutput"/>, where dropping it would hide a mistake.</summary>
    internal bool CheckWritable() => IsWritable && (_output.HalfClose == HalfClose.None ? true : throw WriteAfterEnd());

    /// <summary>Sends FIN behind what has been written and pushed, and goes on reading.</summary>
    internal void EndOutput()
    {
        if (!IsWritable || _output.HalfClose != HalfClose.None) return;

        _connection.Handle.Detach();
        _connection.Handle.MovePushedBytesTo(ref _output, overtakes: false);
        _output.HalfClose = HalfClose.Requested;
    }

    internal void BeginCopy() => _output.HasCopy = true;

    internal void RestartFrameTimeout() => _deadlines.ResetFrameClock();

    private static InvalidOperationException WriteAfterEnd() => new("The handler wrote after it had ended its output.");

    private void TakeOwnPushes()
    {
        _output.HasOwnPush = false;
        if (!_output.HoldsPushes) _connection.Handle.MovePushedBytesTo(ref _output, overtakes: false);
    }
}
