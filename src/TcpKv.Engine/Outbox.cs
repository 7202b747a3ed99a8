using System.Buffers;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// What a <see cref="FrameHandler"/> can do to its connection during one call.
/// Everything written in answer to one receive leaves in one send.
/// </summary>
public readonly ref struct Outbox
{
    private readonly Connection _connection;

    internal Outbox(Connection connection) => _connection = connection;

    /// <summary>
    /// Whether the unsent output has reached its bound: 128 KiB, or 4 KiB while memory is short. Writing still succeeds,
    /// but the engine stops reading until the peer catches up, and a handler that loops over frames should return.
    /// </summary>
    public bool IsFull => _connection.Output.IsFull;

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
        get => _connection.Handler.OwesReplies;
        set => _connection.Handler.OwesReplies = value;
    }

    /// <summary>
    /// The memory that the handler keeps for this connection, such as the parts of an unfinished message. It counts against
    /// <see cref="TcpServerOptions.MaxBufferMb"/> as the engine's own buffers do, until it is set again or the connection closes.
    /// </summary>
    public long HeldBytes
    {
        get => _connection.Handler.HeldBytes;
        set => _connection.Handler.HeldBytes = (int)Math.Clamp(value, 0, int.MaxValue);
    }

    /// <summary>
    /// Closes the connection once it has sent nothing, and is owed nothing, for this long; zero is no limit. It starts as
    /// the port's. Time in which the engine wasn't reading doesn't count, so it serves as a protocol's keep-alive.
    /// </summary>
    public TimeSpan IdleTimeout
    {
        get => new(_connection.Timeouts.IdleTicks);
        set
        {
            ArgumentOutOfRangeException.ThrowIfLessThan(value, TimeSpan.Zero);
            _connection.Handle.OwnTimeouts = _connection.Timeouts with { IdleTicks = Math.Min(value.Ticks, ServerContext.Never / 2) };
            _connection.Deadlines.NoteActivity(_connection.Now);
        }
    }

    /// <summary>Set while a reply is being written in parts, over several calls, so that no push lands inside it.</summary>
    public bool HoldsPushes
    {
        get => _connection.Output.HoldsPushes;
        set => _connection.Output.HoldsPushes = value;
    }

    internal ArrayPool<byte> Buffers => _connection.Pool;

    internal bool CanTakeFrames => _connection.CanTakeFrames;

    internal bool IsWritable => _connection.Handler.IsActive;

    internal int UnsentBytes => _connection.Output.UnsentBytes;

    internal Connection Core => _connection;

    internal int MaxFrameBytes => _connection.Listener.Options.MaxFrameBytes;

    /// <summary>The output, once it has what this call pushed to its own connection.</summary>
    private ref Output InOrder
    {
        get
        {
            if (_connection.Output.HasOwnPush) _connection.TakeOwnPushes();
            return ref _connection.Output;
        }
    }

    /// <summary>Room for at least <paramref name="minimumLength"/> bytes. Fill it, then call <see cref="Advance"/>.</summary>
    public Span<byte> GetSpan(int minimumLength) => InOrder.Reserve(minimumLength, _connection.Pool);

    /// <summary>Sends the first <paramref name="count"/> bytes of the span that <see cref="GetSpan"/> just gave.</summary>
    public void Advance(int count) => _connection.Output.Commit(count);

    /// <summary>Sends a copy of <paramref name="bytes"/>.</summary>
    public void Write(ReadOnlySpan<byte> bytes) => InOrder.Write(bytes, _connection.Pool);

    /// <summary>
    /// Keeps a place in the output for the result of asynchronous work: whatever is written later waits behind it.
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
        // The turn's own clock may be older than the request.
        _connection.Deadlines.TimerDue = _connection.Server.ReadClock() + Math.Clamp(delay.Ticks, 0, ServerContext.Never / 2);

    /// <summary>Withdraws the timer.</summary>
    public void CancelTimer() => _connection.Deadlines.TimerDue = ServerContext.Never;

    /// <summary>Asks for one <see cref="FrameHandler.OnWritable"/> call.</summary>
    public void RequestWritable() => _connection.Output.WantsWritable = true;

    /// <summary>Stops <see cref="FrameHandler.OnReceive"/> calls, and reading, until <see cref="ResumeInput"/>.</summary>
    public void PauseInput() => _connection.Input.IsPaused = true;

    /// <summary>Undoes <see cref="PauseInput"/>. Input that was left unused is offered again.</summary>
    public void ResumeInput() => _connection.Input.IsPaused = false;

    /// <summary>
    /// Says that the bytes which this <see cref="FrameHandler.OnReceive"/> call uses end in the middle of a frame,
    /// so that the frame time-out keeps running.
    /// </summary>
    public void ContinueFrame() => _connection.Input.IsInsideFrame = true;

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
    /// Asks before a small request makes the handler hold much. On false the handler leaves that frame unused, and is
    /// offered it again when memory allows.
    /// </summary>
    internal bool TryGrow() => _connection.Account.TryGrow(_connection);

    internal void RefuseInvalidFrame() => _connection.RefuseInput(Engine.CloseReason.InvalidFrame);

    internal void RefuseLargeFrame() => _connection.RefuseInput(Engine.CloseReason.FrameTooLarge);
}
