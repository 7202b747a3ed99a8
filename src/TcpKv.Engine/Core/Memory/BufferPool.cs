using System.Buffers;
using System.Numerics;

namespace TcpKv.Engine.Core;

/// <summary>
/// Buffers for one thread at a time. It gives back the one that is warmest in the cache, and when it is full it lets go
/// of the size that has gone unused the longest, so that a past burst can't crowd out today's traffic.
/// </summary>
/// <param name="maxKeptBytes">The bound on the buffers that aren't in use.</param>
/// <param name="pins">Whether the kernel may hold an array across a garbage collection.</param>
internal sealed class BufferPool(long maxKeptBytes, bool pins) : ArrayPool<byte>
{
    private const int LargestKept = 8 << 20;

    private readonly Bucket[] _buckets = [.. Enumerable.Range(0, SizeClass(LargestKept) + 1).Select(_ => new Bucket())];
    private long _keptBytes;
    private long _rentals;

    public override byte[] Rent(int minimumLength)
    {
        if (minimumLength > LargestKept) return GC.AllocateUninitializedArray<byte>(minimumLength, pins);

        int sizeClass = SizeClass(minimumLength);
        Bucket bucket = _buckets[sizeClass];
        bucket.LastRental = ++_rentals;
        if (!bucket.TryPop(out Kept kept)) return GC.AllocateUninitializedArray<byte>(1 << sizeClass, pins);

        _keptBytes -= kept.Array.Length;
        return kept.Array;
    }

    public override void Return(byte[] array, bool clearArray = false)
    {
        if (array.Length > LargestKept) return;

        Bucket bucket = _buckets[SizeClass(array.Length)];
        if (_keptBytes + array.Length > maxKeptBytes && !TryMakeRoom(array.Length, bucket)) return;

        _keptBytes += array.Length;
        bucket.Push(new Kept(array));
    }

    private static int SizeClass(int length) => BitOperations.Log2((uint)Math.Max(length - 1, 1)) + 1;

    private bool TryMakeRoom(int bytes, Bucket growing)
    {
        while (_keptBytes + bytes > maxKeptBytes)
        {
            Bucket stalest = growing;
            foreach (Bucket bucket in _buckets)
            {
                if (bucket.Count > 0 && bucket.LastRental < stalest.LastRental) stalest = bucket;
            }
            if (stalest == growing) return false;

            _keptBytes -= stalest.Pop().Array.Length;
        }
        return true;
    }

    // A struct spares each push the type check of a store into an array of references.
    private readonly record struct Kept(byte[] Array);

    private sealed class Bucket : Stack<Kept>
    {
        public long LastRental { get; set; }
    }
}
