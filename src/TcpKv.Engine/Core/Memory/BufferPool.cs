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

    private readonly Shelf[] _shelves = [.. Enumerable.Range(0, SizeClass(LargestKept) + 1).Select(_ => new Shelf())];
    private long _keptBytes;
    private long _rentals;

    public override byte[] Rent(int minimumLength)
    {
        if (minimumLength > LargestKept) return GC.AllocateUninitializedArray<byte>(minimumLength, pins);

        int sizeClass = SizeClass(minimumLength);
        Shelf shelf = _shelves[sizeClass];
        shelf.LastRental = ++_rentals;
        if (!shelf.TryPop(out Kept kept)) return GC.AllocateUninitializedArray<byte>(1 << sizeClass, pins);

        _keptBytes -= kept.Array.Length;
        return kept.Array;
    }

    public override void Return(byte[] array, bool clearArray = false)
    {
        if (array.Length > LargestKept) return;

        Shelf shelf = _shelves[SizeClass(array.Length)];
        if (_keptBytes + array.Length > maxKeptBytes && !TryMakeRoom(array.Length, shelf)) return;

        _keptBytes += array.Length;
        shelf.Push(new Kept(array));
    }

    private static int SizeClass(int length) => BitOperations.Log2((uint)Math.Max(length - 1, 1)) + 1;

    private bool TryMakeRoom(int bytes, Shelf needy)
    {
        while (_keptBytes + bytes > maxKeptBytes)
        {
            Shelf stalest = needy;
            foreach (Shelf shelf in _shelves)
            {
                if (shelf.Count > 0 && shelf.LastRental < stalest.LastRental) stalest = shelf;
            }
            if (stalest == needy) return false;

            _keptBytes -= stalest.Pop().Array.Length;
        }
        return true;
    }

    // A struct spares each push the type check of a store into an array of references.
    private readonly record struct Kept(byte[] Array);

    private sealed class Shelf : Stack<Kept>
    {
        public long LastRental { get; set; }
    }
}
