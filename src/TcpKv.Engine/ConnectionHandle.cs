using System.Buffers;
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
    private Connection? _connection;
    private ByteQueue _pushed;
    private volatile Mail _mail;

    internal ConnectionHandle(Connection? connection, IPEndPoint? remoteEndPoint, int maxPushBytes) =>
        (_connection, RemoteEndPoint, _maxPushBytes) = (connection, remoteEndPoint, maxPushBytes);

    /// <summary>The peer's address, or null if the system no longer knew it.</summary>
    public IPEndPoint? RemoteEndPoint { get; }

    /// <summary>Whether the connection has closed, or is past taking more output.</summary>
    public bool IsClosed => Volatile.Read(ref _connection) is null;

    internal Mail Waiting => _mail;

    /// <summary>
    /// Sends a copy of <paramref name="bytes"/> in one piece, between the handler's own writes. A peer that falls
    /// <see cref="ListenerOptions.MaxPushBytes"/> behind is disconnected, so it never sees a stream with a gap.
    /// </summary>
    /// <returns>False if the connection is closing, or was just found too slow.</returns>
    public bool TrySend(ReadOnlySpan<byte> bytes)
    {
        bool fits;
        lock (_gate)
        {
            if (_connection is null || (_mail & (Mail.Overflow | Mail.Close)) != 0) return false;
            fits = _pushed.IsEmpty || bytes.Length <= _maxPushBytes - _pushed.Length;
            if (fits) _pushed.Append(bytes, ArrayPool<byte>.Shared);
            _mail |= fits ? Mail.Bytes : Mail.Overflow;
        }
        Volatile.Read(ref _connection)?.RequestTurn();
        return fits;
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
            connection.WriteOutput(_pushed.Span);
            _pushed.Clear(ArrayPool<byte>.Shared);
            _mail &= ~Mail.Bytes;
        }
    }

    /// <summary>Refuses everything from now on.</summary>
    internal void Detach()
    {
        lock (_gate) _connection = null;
    }

    internal void DropPushedBytes()
    {
        lock (_gate) _pushed.Clear(ArrayPool<byte>.Shared);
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
