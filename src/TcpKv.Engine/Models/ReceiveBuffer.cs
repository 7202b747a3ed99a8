using System.Buffers;
using System.Net.Sockets;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models;

/// <summary>
/// The buffer of a model that must name one before data arrives. A quiet connection waits with a tiny one of its own,
/// a busy one whose requests don't fit that borrows a small one, and a large one is only for a read that won't wait.
/// </summary>
internal sealed class ReceiveBuffer
{
    private const int TinyBytes = 256;
    private const int SmallBytes = BufferBudget.SmallBytes;
    private const int LargeBytes = 64 * 1024;

    // A connection counts as busy if it overflows the tiny buffer twice in this time. For any other, the extra read costs next to nothing.
    private const long BusyTicks = TimeSpan.TicksPerSecond;

    private readonly byte[] _tiny = new byte[TinyBytes];
    private byte[] _current;
    private long _lastOverflowAt = -BusyTicks;
    private long _busyUntil;
    private int _lastReceived;
    private bool _wasFilled;

    public ReceiveBuffer() => _current = _tiny;

    /// <summary>The buffer for the next read, once the bytes of the last have been handled.</summary>
    public byte[] Take(Socket socket, int limit, long now)
    {
        bool hasMore = _wasFilled && HasData(socket);
        if (!hasMore && (_wasFilled || _lastReceived > TinyBytes)) NoteOverflow(now);

        int wanted = now < _busyUntil ? SmallBytes : TinyBytes;
        if (hasMore) wanted = limit >= LargeBytes ? LargeBytes : SmallBytes;
        try
        {
            if (wanted != _current.Length) Replace(wanted == TinyBytes ? _tiny : ArrayPool<byte>.Shared.Rent(wanted));
        }
        catch (OutOfMemoryException)
        {
            Replace(_tiny);
        }
        return _current;
    }

    /// <summary>Ends the read, once its bytes have been handled. A connection that then pauses keeps no large buffer.</summary>
    public void Release(int received)
    {
        _wasFilled = received == _current.Length;
        _lastReceived = _current.Length == LargeBytes ? Math.Max(received, TinyBytes + 1) : received;
        if (_current.Length == LargeBytes) Replace(_tiny);
    }

    /// <summary>Gives back what was borrowed, and forgets the connection.</summary>
    public void Reset()
    {
        Replace(_tiny);
        _lastOverflowAt = -BusyTicks;
        _busyUntil = 0;
        _lastReceived = 0;
        _wasFilled = false;
    }

    private static bool HasData(Socket socket)
    {
        try
        {
            return socket.Available > 0;
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            return false;
        }
    }

    private void NoteOverflow(long now)
    {
        if (now - _lastOverflowAt < BusyTicks) _busyUntil = now + BusyTicks;
        _lastOverflowAt = now;
    }

    private void Replace(byte[] buffer)
    {
        if (_current != _tiny) ArrayPool<byte>.Shared.Return(_current);
        _current = buffer;
    }
}
