using System.Net;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// Reaches one connection from any thread, as a chat, a subscription or a disk writer must.
/// No member blocks, and none does anything once the connection has gone.
/// </summary>
public sealed class ConnectionHandle
{
    private readonly Lock _gate = new();
    private readonly int _maxPushBytes;
    private readonly BufferBudget _budget;
    private Connection? _connection;
    private ByteQueue _pushed;
    private long _chargedBytes;
    private long _bookedBytes;
    private volatile Mail _mail;

    internal ConnectionHandle(Connection connection, IPEndPoint? remoteEndPoint, int maxPushBytes)
    {
        _connection = connection.State < ConnectionState.Flushing ? connection : null;
        _budget = connection.Server.Budget;
        _maxPushBytes = maxPushBytes;
        RemoteEndPoint = remoteEndPoint;
    }

    /// <summary>The peer's address, or null if the system no longer knew it.</summary>
    public IPEndPoint? RemoteEndPoint { get; }

    /// <summary>Whether the connection has closed, or is past taking more output.</summary>
    public bool IsClosed => Volatile.Read(ref _connection) is null;

    internal Mail Waiting => _mail;

    internal long HeldBytes => Volatile.Read(ref _bookedBytes);

    /// <summary>
    /// Sends a copy of <paramref name="bytes"/> in one piece, between the handler's own writes. A peer that falls
    /// <see cref="ListenerOptions.MaxPushBytes"/> behind is disconnected, so it never sees a stream with a gap.
    /// While <see cref="TcpServerOptions.MaxBufferMb"/> is used up, 128 KiB behind is enough for that.
    /// </summary>
    /// <returns>False if the connection is closing, or was just found too slow.</returns>
    public bool TrySend(ReadOnlySpan<byte> bytes)
    {
        bool fits;
        lock (_gate)
        {
            if (_connection is null || (_mail & (Mail.Overflow | Mail.Close)) != 0) return false;
            fits = HasRoomFor(bytes.Length) && TryKeep(bytes);
            _mail |= fits ? Mail.Bytes : Mail.Overflow;
        }
        Volatile.Read(ref _connection)?.RequestTurn();
        return fits;
    }

    /// <summary>
    /// Like <see cref="Outbox.HeldBytes"/>, for memory that comes to be kept for this connection while no call to its handler runs.
    /// </summary>
    /// <param name="change">The bytes that are now kept besides, or, if negative, no longer.</param>
    public void AddHeldBytes(long change)
    {
        lock (_gate)
        {
            if (_connection is null) return;

            _chargedBytes = Math.Max(0, _chargedBytes + change);
            Book();
        }
        Volatile.Read(ref _connection)?.RequestTurn();
    }

    /// <summary>Has <see cref="FrameHandler.OnWake"/> called soon.</summary>
    public void Wake() => Post(Mail.Wake);

    /// <summary>Closes in order, after what has been sent so far.</summary>
    public void Close() => Post(Mail.Close);

    /// <summary>Returns which of the given notices were waiting, and clears them.</summary>
    internal Mail Take(Mail notices)
    {
        lock (_gate)
        {
            notices &= _mail;
            _mail &= ~notices;
            return notices;
        }
    }

    internal void MovePushedBytesTo(Connection connection)
    {
        lock (_gate)
        {
            connection.Output.Write(_pushed.Span, connection.Pool);
            _pushed.Clear(_budget.SharedPool);
            Book();
            _mail &= ~Mail.Bytes;
        }
    }

    /// <summary>Refuses everything from now on.</summary>
    internal void Detach()
    {
        lock (_gate) _connection = null;
    }

    internal void DropHeldBytes()
    {
        lock (_gate)
        {
            _pushed.Clear(_budget.SharedPool);
            _chargedBytes = 0;
            Book();
        }
    }

    // A push can't wait for a turn, so when memory is short it is refused.
    private bool HasRoomFor(int bytes)
    {
        long total = (long)_pushed.Length + bytes;
        long usedByOthers = _budget.IsShort ? _budget.Transfers.UsedWithoutOverdraft - _bookedBytes : 0;
        if (usedByOthers > _budget.Ceiling) return total <= BufferBudget.SmallBytes;

        return _pushed.IsEmpty || total <= (usedByOthers >= _budget.Limit ? Math.Min(_maxPushBytes, Output.UsualBound) : _maxPushBytes);
    }

    private bool TryKeep(ReadOnlySpan<byte> bytes)
    {
        try
        {
            _pushed.Append(bytes, _budget.SharedPool);
        }
        catch (OutOfMemoryException)
        {
            return false;
        }
        Book();
        return true;
    }

    private void Book()
    {
        long change = _pushed.Capacity + _chargedBytes - _bookedBytes;
        Volatile.Write(ref _bookedBytes, _bookedBytes + change);
        if (change != 0) _budget.Book(change);
    }

    private void Post(Mail notice)
    {
        lock (_gate) _mail |= notice;
        Volatile.Read(ref _connection)?.RequestTurn();
    }

    [Flags]
    internal enum Mail
    {
        None = 0,
        Bytes = 1,
        Wake = 2,
        Close = 4,
        Overflow = 8,
    }
}
