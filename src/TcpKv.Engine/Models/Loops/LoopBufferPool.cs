using System.Buffers;
using System.Numerics;

namespace TcpKv.Engine.Models.Loops;

/// <summary>
/// One loop's buffers. It needs no lock, gives back the buffer that is warmest in the cache,
/// and pins every array, so that the kernel can hold one across a garbage collection.
/// </summary>
internal sealed class LoopBufferPool : ArrayPool<byte>
{
    private const int MaxKeptBytes = 32 << 20;
    private const int LargestKept = 8 << 20;

    private readonly Stack<Kept>[] _bySize = [.. Enumerable.Range(0, SizeClass(LargestKept) + 1).Select(_ => new Stack<Kept>())];
    private int _keptBytes;

    public override byte[] Rent(int minimumLength)
    {
        if (minimumLength > LargestKept) return GC.AllocateUninitializedArray<byte>(minimumLength, pinned: true);

        int sizeClass = SizeClass(minimumLength);
        if (!_bySize[sizeClass].TryPop(out Kept kept)) return GC.AllocateUninitializedArray<byte>(1 << sizeClass, pinned: true);

        _keptBytes -= kept.Array.Length;
        return kept.Array;
    }

    public override void Return(byte[] array, bool clearArray = false)
    {
        if (array.Length > LargestKept || _keptBytes + array.Length > MaxKeptBytes) return;

        _keptBytes += array.Length;
        _bySize[SizeClass(array.Length)].Push(new Kept(array));
    }

    private static int SizeClass(int length) => BitOperations.Log2((uint)Math.Max(length - 1, 1)) + 1;

    // A struct spares each push the type check of a store into an array of references.
    private readonly record struct Kept(byte[] Array);
}
