using System.Buffers;
using System.Net.Sockets;

namespace TcpKv.Engine.Models;

/// <summary>
/// The buffer of a model that must name one before data arrives. A connection waits with a small one of its own,
/// and borrows a large one only for a read that won't wait.
/// </summary>
internal sealed class ReceiveBuffer
{
    private const int SmallBytes = 4 * 1024;
    private const int LargeBytes = 64 * 1024;

    private readonly byte[] _small = GC.AllocateUninitializedArray<byte>(SmallBytes);
    private byte[]? _large;
    private bool _mayHaveMore;

    public byte[] Take(Socket socket) =>
        _mayHaveMore && HasData(socket) ? _large = ArrayPool<byte>.Shared.Rent(LargeBytes) : _small;

    /// <summary>Ends the read, once its bytes have been handled.</summary>
    public void Release(int received)
    {
        _mayHaveMore = received >= SmallBytes;
        if (_large is null) return;

        ArrayPool<byte>.Shared.Return(_large);
        _large = null;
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
}
