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
    private readonly Framing _framing;
    private readonly OutsideSteps _outside;
    private TimeSpan _idleTimeout;
    private int _pushHolds;
    private bool _hasEnded;

    internal Session(in Outbox outbox, Framing framing)
    {
        _core = outbox.Core;
        _framing = framing;
        _idleTimeout = outbox.IdleTimeout;
        Connection = outbox.Connection;
        Turns = new TurnContext(Connection);
        _outside = new OutsideSteps(Connection);
    }

    /// <summary>The handle for pushes and groups, which also has the byte counts and the local address.</summary>
    public ConnectionHandle Connection { get; }

    /// <inheritdoc cref="ConnectionHandle.Id"/>
    public long Id => Connection.Id;

    /// <inheritdoc cref="ConnectionHandle.RemoteEndPoint"/>
    public IPEndPoint? RemoteEndPoint => Connection.RemoteEndPoint;

    /// <inheritdoc cref="ConnectionHandle.Tls"/>
    public TlsInfo? Tls => Connection.Tls;

    /// <inheritdoc cref="ConnectionHandle.Closed"/>
    public CancellationToken Closed => Connection.Closed;

    /// <inheritdoc cref="Outbox.CloseReason"/>
    public CloseReason? CloseReason => Outbox.CloseReason;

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

    internal TurnContext Turns { get; }

    /// <summary>Whether the timer has rung, and its call waits for another to end.</summary>
    internal bool IsTimerDue { get; set; }

    private Outbox Outbox => new(_core);

    /// <summary>Whether this thread may touch the connection itself.</summary>
    private bool IsInTurn => Turns.IsCurrent && !_hasEnded;

    /// <summary>
    /// Sends a copy of <paramref name="bytes"/>, without waiting. What a call writes before it waits or ends leaves in
    /// one send. Outside the connection's turn, a peer that is <see cref="ListenerOptions.MaxPushBytes"/> behind is
    /// disconnected.
    /// </summary>
    public void Write(ReadOnlySpan<byte> bytes)
    {
        if (!IsInTurn) _outside.Write(bytes.ToArray());
        else if (PrepareToWrite()) Outbox.Write(bytes);
    }

    /// <summary>Like <see cref="Write"/>, with the handler's framing around <paramref name="payload"/>.</summary>
    public void WriteFrame(ReadOnlySpan<byte> payload)
    {
        if (!IsInTurn) _outside.Write(_framing.ToFrame(payload));
        else if (PrepareToWrite()) _framing.Write(payload, Outbox);
    }

    /// <summary>
    /// Like <see cref="Write"/>, and then waits while 128 KiB are unsent, so that a long reply to a slow peer takes
    /// little memory.
    /// </summary>
    /// <exception cref="OperationCanceledException">The connection has gone. A handler needn't catch it.</exception>
    public ValueTask WriteAsync(ReadOnlySpan<byte> bytes)
    {
        Write(bytes);
        return WaitForRoomAsync();
    }

    /// <summary>Like <see cref="WriteAsync"/>, with the handler's framing around <paramref name="payload"/>.</summary>
    /// <inheritdoc cref="WriteAsync" path="/exception"/>
    public ValueTask WriteFrameAsync(ReadOnlySpan<byte> payload)
    {
        WriteFrame(payload);
        return WaitForRoomAsync();
    }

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

    /// <summary>Does what other threads have asked for, so that it comes before whatever this turn does next.</summary>
    internal void CatchUp()
    {
        if (_outside.IsAnyWaiting) _outside.Run(Outbox);
    }

    internal void ReleaseWriters() => _outside.ReleaseWriters();

    internal void End()
    {
        _hasEnded = true;
        _outside.End();
    }

    private bool PrepareToWrite()
    {
        CatchUp();
        return Outbox.IsWritable;
    }

    private ValueTask WaitForRoomAsync()
    {
        if (IsInTurn && Outbox.IsWritable && !Outbox.IsFull) return default;

        Task room = _outside.WaitForRoom();
        Do(0, static (session, _) => session.LookForRoom());
        return new ValueTask(room);
    }

    private void LookForRoom()
    {
        // A connection that takes no more output is about to close, which ends the wait.
        if (!Outbox.IsWritable) return;

        if (Outbox.IsFull) Outbox.RequestWritable();
        else ReleaseWriters();
    }

    private void SetIdleTimeout(TimeSpan timeout)
    {
        Outbox outbox = Outbox;
        outbox.IdleTimeout = timeout;
    }

    private void CountPushHolds(int change)
    {
        _pushHolds += change;
        Outbox outbox = Outbox;
        outbox.HoldsPushes = _pushHolds > 0;
    }

    private void ChangeTimer(TimeSpan? delay)
    {
        IsTimerDue = false;
        if (delay is null) Outbox.CancelTimer();
        else Outbox.SetTimer(delay.Value);
    }

    private void Do<T>(T argument, Action<Session, T> step)
    {
        if (IsInTurn)
        {
            CatchUp();
            step(this, argument);
        }
        else
        {
            DoLater(argument, step);
        }
    }

    // A method of its own, so that only this path makes a closure.
    private void DoLater<T>(T argument, Action<Session, T> step) => _outside.Add(() => step(this, argument));

    private sealed class PushHold(Session session) : IDisposable
    {
        private Session? _session = session;

        public void Dispose() =>
            Interlocked.Exchange(ref _session, null)?.Do(-1, static (session, change) => session.CountPushHolds(change));
    }
}
