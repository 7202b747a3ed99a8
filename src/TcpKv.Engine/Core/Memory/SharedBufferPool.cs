using System.Buffers;

namespace TcpKv.Engine.Core;

/// <summary>Buffers for any thread. The runtime's own pool has the small ones; of large ones it would keep hundreds of megabytes.</summary>
internal sealed class SharedBufferPool(long maxKeptBytes) : ArrayPool<byte>
{
    private const int LargestSmall = 64 * 1024;

    private readonly BufferPool _large = new(maxKeptBytes, pins: false);

    public override byte[] Rent(int minimumLength)
    {
        if (minimumLength <= LargestSmall) return Shared.Rent(minimumLength);

        lock (_large) return _large.Rent(minimumLength);
    }

    public override void Return(byte[] array, bool clearArray = false)
    {
        if (array.Length <= LargestSmall)
        {
            Shared.Return(array);
            return;
        }
        lock (_large) _large.Return(array);
    }
}
