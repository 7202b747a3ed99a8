using System.Buffers;
using System.Collections.Concurrent;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>
/// The blocks of every connection. A loop rents hundreds in one round and other threads may return them, which is more
/// than <see cref="ArrayPool{T}.Shared"/> keeps. Any thread may call it.
/// </summary>
internal static class BlockPool
{
    public const int SmallBytes = 4 << 10;
    public const int LargeBytes = 32 << 10;
    public const byte Poison = 0xDD;

    private static readonly SizeClass Small = new(SmallBytes, batchLength: 16);
    private static readonly SizeClass Large = new(LargeBytes, batchLength: 8);

    /// <summary>Tests set it, so that a block which is read after its return shows.</summary>
    public static bool PoisonsReturnedBlocks { get; set; }

    public static Block Rent(int minimumLength) => minimumLength switch
    {
        <= SmallBytes => Small.Rent(),
        <= LargeBytes => Large.Rent(),
        _ => new Block(ArrayPool<byte>.Shared.Rent(minimumLength)),
    };

    public static void Return(Block block)
    {
        block.Reset();
        if (PoisonsReturnedBlocks) block.Array.AsSpan().Fill(Poison);
        if (block.Array.Length == SmallBytes) Small.Return(block);
        else if (block.Array.Length == LargeBytes) Large.Return(block);
        else ArrayPool<byte>.Shared.Return(block.Array);
    }

    /// <summary>Each processor has a cache, and they trade whole batches, so what they share is seldom touched.</summary>
    private sealed class SizeClass(int blockBytes, int batchLength)
    {
        private const long MaxSharedBytes = 32 << 20;

        private readonly Cache?[] _caches = new Cache?[Environment.ProcessorCount];
        private readonly ConcurrentQueue<Block[]> _batches = new();
        private readonly long _maxBatches =
            Math.Min(MaxSharedBytes, GC.GetGCMemoryInfo().TotalAvailableMemoryBytes / 32) / (blockBytes * batchLength);

        // Each cache is made on first use, by a thread on its own processor, so that two caches don't share a cache line.
        private Cache Local => _caches[Thread.GetCurrentProcessorId() % _caches.Length] ??= new Cache(2 * batchLength);

        public Block Rent()
        {
            Cache cache = Local;
            using (cache.Gate.Enter())
            {
                if (cache.Count == 0 && _batches.TryDequeue(out Block[]? batch))
                {
                    batch.CopyTo(cache.Blocks, 0);
                    cache.Count = batch.Length;
                }
                if (cache.Count > 0) return cache.Pop();
            }
            return Block.Pinned(blockBytes);
        }

        public void Return(Block block)
        {
            Cache cache = Local;
            using (cache.Gate.Enter())
            {
                if (cache.Count == cache.Blocks.Length)
                {
                    if (_batches.Count < _maxBatches) _batches.Enqueue(cache.Blocks[batchLength..]);
                    Array.Clear(cache.Blocks, batchLength, batchLength);
                    cache.Count = batchLength;
                }
                cache.Blocks[cache.Count++] = block;
            }
        }
    }

    private sealed class Cache(int length)
    {
        public SpinGate Gate;

        public Block[] Blocks { get; } = new Block[length];

        public int Count { get; set; }

        // Left in the array, a block that its holder abandons would keep its whole chain alive.
        public Block Pop()
        {
            Block block = Blocks[--Count];
            Blocks[Count] = null!;
            return block;
        }
    }
}
