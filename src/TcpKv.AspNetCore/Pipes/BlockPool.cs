using System.Buffers;
using System.Collections.Concurrent;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>
/// The blocks of every connection. A loop rents hundreds in one round and pool threads return them, which is more than
/// <see cref="ArrayPool{T}.Shared"/> keeps. Any thread may call it.
/// </summary>
internal static class BlockPool
{
    public const int SmallBytes = 4 << 10;
    public const int LargeBytes = 32 << 10;

    private const int MaxKeptBytesOfEachSize = 16 << 20;

    private static readonly Shelf Small = new(SmallBytes);
    private static readonly Shelf Large = new(LargeBytes);

    // A request and its reply need one block each. These two stay warm in the cache, and cost no atomic operation.
    [ThreadStatic]
    private static Spares? _spares;

    public static Block Rent(int minimumLength)
    {
        if (minimumLength <= SmallBytes) return _spares?.Take() ?? Small.Take();

        return minimumLength <= LargeBytes ? Large.Take() : new Block(ArrayPool<byte>.Shared.Rent(minimumLength));
    }

    public static void Return(Block block)
    {
        block.Reset();
        if (block.Array.Length == SmallBytes)
        {
            if (!(_spares ??= new Spares()).TryKeep(block)) Small.Keep(block);
        }
        else if (block.Array.Length == LargeBytes)
        {
            Large.Keep(block);
        }
        else
        {
            ArrayPool<byte>.Shared.Return(block.Array);
        }
    }

    private sealed class Spares
    {
        private Block? _first;
        private Block? _second;

        public Block? Take()
        {
            ref Block? place = ref _second is null ? ref _first : ref _second;
            Block? block = place;
            place = null;
            return block;
        }

        public bool TryKeep(Block block)
        {
            if (_first is null) _first = block;
            else if (_second is null) _second = block;
            else return false;
            return true;
        }
    }

    private sealed class Shelf(int blockBytes)
    {
        private readonly ConcurrentQueue<Block> _blocks = new();
        private int _count;

        public Block Take()
        {
            if (!_blocks.TryDequeue(out Block? block)) return new Block(new byte[blockBytes]);

            Interlocked.Decrement(ref _count);
            return block;
        }

        public void Keep(Block block)
        {
            if (Volatile.Read(ref _count) >= MaxKeptBytesOfEachSize / blockBytes) return;

            Interlocked.Increment(ref _count);
            _blocks.Enqueue(block);
        }
    }
}
