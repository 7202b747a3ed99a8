using System.Net;
using TcpKv.Engine.Async;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// An <see cref="AsyncFrameHandler"/>'s connection. Any thread may use it, and what is done to it takes effect in the
/// order it was done. Once the connection has gone, writes are dropped. To reach other connections, keep their
/// <see cref="Connection"/>.
/// </summary>
public sealed class Session
{
    private readonly Connection _core;
    private Framing _framing;
    private SessionQueue? _queue;
    private InputOperation? _operation;
    private TimeSpan _idleTimeout;
    private int _pushHolds;
    private bool _isInConversation;
    private Phase _phase;

    internal Session(in Outbox outbox, Framing framing)
    {
        _core = outbox.Core;
        _framing = framing;
        _idleTimeout = outbox.IdleTimeout;

        // The handle must be made on the connection's own thread.
        _ = outbox.Connection;
        Context = new SessionContext(this);
    }

    private enum Phase : byte
    {
        Open,
        InputEnded,
        Ended,
    }

    /// <summary>The handle for pushes and groups, which also has the byte counts and the local address.</summary>
    public ConnectionHandle Connection => _core.Handle;

    /// <inheritdoc cref="ConnectionHandle.Id"/>
    public long Id => Connection.Id;

    /// <inheritdoc cref="ConnectionHandle.RemoteEndPoint"/>
    public IPEndPoint? RemoteEndPoint => Connection.RemoteEndPoint;

    /// <inheritdoc cref="ConnectionHandle.Tls"/>
    public TlsInfo? Tls => Connection.Tls;

    /// <summary>Whether the port has <see cref="ListenerOptions.DeferTls"/> and a certificate, and this connection is in plain text.</summary>
    public bool CanStartTls => Tls is null && _core.Listener.Options is { DeferTls: true, Tls: not null };

    /// <summary>How the next frame is found, though its bytes may have arrived already, and how frames are written from now on.</summary>
    public Framing Framing
    {
        get => _framing;
        set
        {
            ArgumentNullException.ThrowIfNull(value);
            _framing = value;
            Do(0, static (session, _) => session.Outbox.OfferInputAgain());
        }
    }

    /// <inheritdoc cref="ConnectionHandle.Closed"/>
    public CancellationToken Closed => Connection.Closed;

    /// <inheritdoc cref="Outbox.CloseReason"/>
    public CloseReason? CloseReason => Outbox.CloseReason ?? (DrainHold == DrainHold.None ? null : Engine.CloseReason.Drain);

    /// <inheritdoc cref="Outbox.IdleTimeout"/>
    public TimeSpan IdleTimeout
    {
        get => _idleTimeout;
        set
        {
            ArgumentOutOfRangeException.ThrowIfLessThan(value, TimeSpan.Zero);
            _idleTimeout = value;
            Do(value, static (session, timeout) => session.SetIdleTimeout(timeout));
        }
    }

    /// <inheritdoc cref="Outbox.IsInConversation"/>
    public bool IsInConversation
    {
        get => _isInConversation;
        set
        {
            _isInConversation = value;
            Do(value, static (session, value) => session.SetConversation(value));
        }
    }

    internal SessionContext Context { get; }

    /// <summary>Whether the timer has fired, and its call waits for another to end.</summary>
    internal bool IsTimerDue { get; set; }

    internal DrainHold DrainHold { get; set; }

    /// <summary>What takes the input in place of the framing, if anything does.</summary>
    internal InputOperation? Operation => _operation is { IsDone: false } operation ? operation : null;

    internal Outbox Outbox => _core.Outbox;

    internal PendingContinuations? Continuations => _core.Worker.Continuations;

    /// <summary>Whether a copy, a handshake or a write waits for something that only the connection's thread can do.</summary>
    internal bool WaitsForConnection => _queue is { HasWaiters: true };

    // Made on demand, since most sessions never leave their context or wait for room.
    internal SessionQueue Queue => _queue ?? Interlocked.CompareExchange(ref _queue, new SessionQueue(Connection), null) ?? _queue;

    /// <summary>Whether this thread may touch the connection itself.</summary>
    internal bool IsInContext => Context.IsCurrent && !Context.IsOffloaded && _phase != Phase.Ended;

    /// <summary>
    /// Sends a copy of <paramref name="bytes"/>, without waiting. What a call writes before it waits or ends leaves in
    /// one send. From another thread, a peer that is <see cref="ListenerOptions.MaxPushBytes"/> behind is
    /// disconnected.
    /// </summary>
    public void Write(ReadOnlySpan<byte> bytes)
    {
        if (!MayActNow()) WriteLater(bytes.ToArray());
        else if (Outbox.CheckWritable()) Outbox.Write(bytes);
    }

    /// <summary>Like <see cref="Write"/>, with the <see cref="Framing"/> around <paramref name="payload"/>.</summary>
    public void WriteFrame(ReadOnlySpan<byte> payload)
    {
        if (!MayActNow()) WriteLater(_framing.ToFrame(payload));
        else if (Outbox.CheckWritable()) _framing.Write(payload, Outbox);
    }

    /// <summary>
    /// Like <see cref="Write"/>, and then waits while 128 KiB are unsent, so that a long reply to a slow peer takes
    /// little memory.
    /// </summary>
    /// <exception cref="OperationCanceledException">The connection has gone. A handler needn't catch it.</exception>
    public ValueTask WriteAsync(ReadOnlySpan<byte> bytes)
    {
        Write(bytes);
        return BackPressure.WaitForRoomAsync(this);
    }

    /// <summary>Like <see cref="WriteAsync"/>, with the <see cref="Framing"/> around <paramref name="payload"/>.</summary>
    /// <inheritdoc cref="WriteAsync" path="/exception"/>
    public ValueTask WriteFrameAsync(ReadOnlySpan<byte> payload)
    {
        WriteFrame(payload);
        return BackPressure.WaitForRoomAsync(this);
    }

    /// <summary>
    /// Sends <paramref name="bytes"/> a slice at a time, as the peer takes them, where <see cref="WriteAsync"/> would copy
    /// them whole. No push or other write lands among them. They must not change until the task has ended.
    /// </summary>
    /// <inheritdoc cref="WriteAsync" path="/exception"/>
    public async ValueTask WriteLargeAsync(ReadOnlyMemory<byte> bytes)
    {
        var write = new LargeWrite(this, bytes);
        Do(write, static (session, write) => session.Queue.Begin(write, session.Outbox));
        using (BeginWait(write.Written)) await write.Written.Task;
    }

    /// <summary>
    /// Sends what a stream gives until it ends, reading no faster than the peer takes it. The output never fills, so a copy
    /// that runs beside the handler's calls doesn't hold up the input, however slowly the peer reads.
    /// </summary>
    /// <inheritdoc cref="WriteAsync" path="/exception"/>
    public Task CopyFromAsync(Stream source)
    {
        ArgumentNullException.ThrowIfNull(source);
        return OutputCopy.RunAsync(source, this);
    }

    /// <summary>
    /// Half-closes the connection: the peer reads what has been written and then the end of the stream, and may go on sending.
    /// Later pushes are refused, and a later write fails the handler.
    /// </summary>
    public void EndOutput() => Do(0, static (session, _) => session.Outbox.EndOutput());

    /// <summary>
    /// Copies the next <paramref name="count"/> bytes of input to a stream, reading no faster than it takes them. Each 64 KiB
    /// must arrive within the frame time-out. If the stream throws, so does this, and the connection closes in order.
    /// </summary>
    /// <exception cref="OperationCanceledException">
    /// The input ended first, and <see cref="CloseReason"/> says why. A handler needn't catch it.
    /// </exception>
    /// <exception cref="InvalidOperationException">Another copy, or a handshake, is under way.</exception>
    public ValueTask CopyToAsync(Stream destination, long count)
    {
        ArgumentNullException.ThrowIfNull(destination);
        ArgumentOutOfRangeException.ThrowIfNegative(count);
        return count == 0 ? default : new ValueTask(Begin(new StreamCopy(this, new CopyBoundary(count))).RunAsync(destination).AsTask());
    }

    /// <summary>Like <see cref="CopyToAsync"/>, up to a delimiter, which is dropped. Returns the bytes copied.</summary>
    /// <param name="destination">Where they go.</param>
    /// <param name="delimiter">What ends them.</param>
    /// <param name="maxBytes">Past this many, the input ends with <see cref="Engine.CloseReason.FrameTooLarge"/>.</param>
    /// <param name="overlap">
    /// How many of the delimiter's first bytes may be left out when there is no data, because the last frame ended in them.
    /// For SMTP's CRLF.CRLF it is 2.
    /// </param>
    /// <inheritdoc cref="CopyToAsync" path="/exception"/>
    public ValueTask<long> CopyUntilAsync(Stream destination, ReadOnlySpan<byte> delimiter, long maxBytes, int overlap = 0)
    {
        ArgumentNullException.ThrowIfNull(destination);
        ArgumentOutOfRangeException.ThrowIfZero(delimiter.Length);
        ArgumentOutOfRangeException.ThrowIfNegative(maxBytes);
        ArgumentOutOfRangeException.ThrowIfNegative(overlap);
        ArgumentOutOfRangeException.ThrowIfGreaterThanOrEqual(overlap, delimiter.Length);
        return Begin(new StreamCopy(this, new CopyBoundary(maxBytes, delimiter.ToArray(), overlap))).RunAsync(destination);
    }

    /// <summary>
    /// Shakes hands with the port's <see cref="ListenerOptions.Tls"/>. What was written before leaves in plain text, and all
    /// else through TLS. Input behind the current frame goes to the handshake, so plain text there makes it fail.
    /// </summary>
    /// <exception cref="OperationCanceledException">
    /// The handshake failed or ran out of time, and the connection is closing. A handler needn't catch it.
    /// </exception>
    /// <exception cref="InvalidOperationException"><see cref="CanStartTls"/> is false, or a copy is under way.</exception>
    public ValueTask StartTlsAsync() => CanStartTls
        ? Begin(new TlsUpgrade(this)).RunAsync()
        : throw new InvalidOperationException("TLS has started already, or the port lacks DeferTls or a certificate.");

    /// <summary>
    /// Keeps pushes back until the result is disposed, so that none lands inside a reply that is written in parts.
    /// Otherwise they go out whenever a call waits.
    /// </summary>
    public IDisposable HoldPushes()
    {
        Do(+1, static (session, change) => session.CountPushHolds(change));
        return new PushHold(this);
    }

    /// <summary>
    /// Asks for one <see cref="AsyncFrameHandler.OnTimerAsync"/> call, never early, in place of any asked for before.
    /// For a keep-alive, set <see cref="IdleTimeout"/>.
    /// </summary>
    public void SetTimer(TimeSpan delay) => Do<TimeSpan?>(delay, static (session, delay) => session.ChangeTimer(delay));

    /// <summary>Withdraws the timer.</summary>
    public void CancelTimer() => Do<TimeSpan?>(null, static (session, delay) => session.ChangeTimer(delay));

    /// <summary>Handles no more frames, and closes in order once the running call has ended.</summary>
    public void Close() => Do(0, static (session, _) => session.Outbox.Close());

    /// <inheritdoc cref="ConnectionHandle.Abort"/>
    public void Abort() => Connection.Abort();

    /// <summary>Does what other threads have asked for, so that it comes before whatever this thread does next.</summary>
    internal void RunQueued()
    {
        if (_queue is { IsAnyWaiting: true } queue) queue.Run(Outbox);
    }

    /// <summary>The socket has taken the earlier output.</summary>
    internal void ContinueWriting()
    {
        RunQueued();
        if (_queue is { IsBlocked: false } queue) queue.ReleaseWriters();
    }

    /// <summary>Whether an operation has ended since this was last asked.</summary>
    internal bool ClearEndedOperation()
    {
        if (_operation is not { IsDone: true } ended) return false;

        // Another thread may be beginning the next.
        Interlocked.CompareExchange(ref _operation, null, ended);
        return true;
    }

    internal void EndInput()
    {
        _phase = Phase.InputEnded;
        Operation?.End(CloseReason);
    }

    internal void End()
    {
        _phase = Phase.Ended;
        Queue.End();
    }

    /// <summary>The handler has blocked the connection's thread, which therefore can't release the writers itself.</summary>
    internal void ReleaseWritersWhileBlocked()
    {
        if (_queue is { HasRoom: true } queue) queue.ReleaseWriters();
    }

    /// <summary>Begins a wait that the connection's thread will end, or its close will cancel.</summary>
    internal CancellationTokenRegistration BeginWait<T>(TaskCompletionSource<T> wait)
    {
        Queue.AddWaiter(wait.Task);
        return Closed.UnsafeRegister(static (wait, token) => ((TaskCompletionSource<T>)wait!).TrySetCanceled(token), wait);
    }

    internal void CountPushHolds(int change)
    {
        _pushHolds += change;
        Outbox outbox = Outbox;
        outbox.HoldsPushes = _pushHolds > 0;
    }

    /// <summary>Has the connection's own thread do a step, after whatever was asked for before.</summary>
    internal void Do<T>(T argument, Action<Session, T> step)
    {
        if (MayActNow()) step(this, argument);
        else DoLater(argument, step);
    }

    // The handler's own writes have no bound, wherever its continuation happens to run.
    private void WriteLater(byte[] bytes) => Queue.Write(bytes, isBounded: !(Context.IsCurrent && Context.IsOffloaded));

    internal bool MayActNow()
    {
        if (!IsInContext) return false;

        RunQueued();
        return _queue is not { IsBlocked: true };
    }

    private T Begin<T>(T operation) where T : InputOperation
    {
        if (Operation is not null) throw new InvalidOperationException("A copy or a handshake is under way. Await it first.");

        _operation = operation;
        Do(0, static (session, _) =>
        {
            session.Outbox.RestartFrameTimeout();
            if (session._phase == Phase.InputEnded) session.EndInput();
        });
        return operation;
    }

    private void SetConversation(bool isInConversation)
    {
        Outbox outbox = Outbox;
        outbox.IsInConversation = isInConversation;
        if (isInConversation) DrainHold = DrainHold.None;
    }

    private void SetIdleTimeout(TimeSpan timeout)
    {
        Outbox outbox = Outbox;
        outbox.IdleTimeout = timeout;
    }

    private void ChangeTimer(TimeSpan? delay)
    {
        IsTimerDue = false;
        if (delay is null) Outbox.CancelTimer();
        else Outbox.SetTimer(delay.Value);
    }

    // A method of its own, so that only this path makes a closure.
    private void DoLater<T>(T argument, Action<Session, T> step) => Queue.Add(() => step(this, argument));

    private sealed class PushHold(Session session) : IDisposable
    {
        private Session? _session = session;

        public void Dispose() =>
            Interlocked.Exchange(ref _session, null)?.Do(-1, static (session, change) => session.CountPushHolds(change));
    }
}
