using System.Numerics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// A linearizable map from bytes to bytes, bounded in memory and kept outside the GC heap. Any thread may call any
/// method. docs/store.md describes the design.
/// </summary>
internal sealed class KeyValueStore
{
    public const int MaxKeyBytes = byte.MaxValue;

    /// <summary>What <see cref="Read(ReadOnlySpan{byte}, Span{byte})"/> returns for a key that isn't there.</summary>
    public const int Missing = -1;

    private const int MinBytes = 1 << 20;
    private const int ShardsPerCore = 8;

    // Keeps the shards' partly filled pages under a twentieth of the limit.
    private const int MinShardBytes = 8 << 20;

    // The directories are arrays on the GC heap: 8 bytes for each index page, a few times over at worst.
    private const int BytesPerDirectoryByte = 256;

    private readonly Shard[] _shards;
    private readonly KeyHasher _hasher;
    private readonly PagePool _pool;

    /// <param name="maxBytes">The bound on memory, bookkeeping included; at least 1 MiB. None of it is touched up front.</param>
    public KeyValueStore(long maxBytes)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(maxBytes, MinBytes);
        long wantedShards = Math.Min(Environment.ProcessorCount * ShardsPerCore, maxBytes / MinShardBytes);
        int shardCount = 1 << BitOperations.Log2((uint)Math.Clamp(wantedShards, 1, KeyHasher.MaxShards));
        long slackBytes = (long)shardCount * CellHeap.SlackBytes;

        MaxBytes = maxBytes;
        _hasher = new KeyHasher(shardCount);
        _pool = new PagePool(maxBytes - slackBytes - (maxBytes / BytesPerDirectoryByte), slackBytes);
        _shards = [.. Enumerable.Range(0, shardCount).Select(_ => new Shard(_pool, _hasher))];
    }

    /// <summary>What to tell a client whose write was refused, in UTF-8.</summary>
    public static ReadOnlySpan<byte> FullMessage => "The store is full: delete keys or raise MaxMemoryMb."u8;

    public long MaxBytes { get; }

    /// <summary>What <see cref="UsedBytes"/> can reach: <see cref="MaxBytes"/> less a reserve for partly filled pages.</summary>
    public long CapacityBytes => _pool.BudgetBytes;

    /// <summary>What the entries and their index take now.</summary>
    public long UsedBytes => _pool.ChargedBytes;

    /// <summary>The memory that the store has taken from the system. Freed pages are reused, not given back.</summary>
    public long ResidentBytes => _pool.TouchedBytes;

    public long Count => _shards.Sum(shard => shard.Count);

    /// <summary>The hash that the other methods take along with this key. It differs between stores.</summary>
    public ulong Hash(ReadOnlySpan<byte> key) => _hasher.Hash(key);

    /// <summary>The first pass over a batch: starts loading the line of the index that the hash leads to.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchSlot(ulong hash) => ShardOf(hash).PrefetchSlot(hash);

    /// <summary>The second pass over a batch: starts loading the entry that this line points to.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchEntry(ulong hash) => ShardOf(hash).PrefetchEntry(hash);

    /// <summary>Pass 0 or 1 over a batch that keeps no hashes.</summary>
    public void Prefetch(ReadOnlySpan<byte> key, int pass)
    {
        if (pass == 0)
            PrefetchSlot(Hash(key));
        else
            PrefetchEntry(Hash(key));
    }

    /// <summary>
    /// Returns the value's length, or <see cref="Missing"/>, and copies the value if it fits.
    /// Whatever else the destination held may be overwritten.
    /// </summary>
    public int Read(ReadOnlySpan<byte> key, Span<byte> destination) => Read(Hash(key), key, destination);

    /// <inheritdoc cref="Read(ReadOnlySpan{byte}, Span{byte})"/>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public int Read(ulong hash, ReadOnlySpan<byte> key, Span<byte> destination) => ShardOf(hash).Read(hash, key, destination);

    /// <summary>Opens a value of any size to be read in parts, or returns null if the key is missing.</summary>
    public ValueReader? Open(ReadOnlySpan<byte> key)
    {
        ulong hash = Hash(key);
        return ShardOf(hash).Open(hash, key);
    }

    /// <summary>Stores a value of any size. If the store is too full for that, changes nothing and returns false.</summary>
    public bool TryWrite(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value) => TryWrite(Hash(key), key, value);

    /// <inheritdoc cref="TryWrite(ReadOnlySpan{byte}, ReadOnlySpan{byte})"/>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public bool TryWrite(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        Shard shard = ShardOf(hash);
        return shard.TryWriteInPlace(hash, key, value) || shard.TryWrite(hash, key, value);
    }

    /// <summary>Writes only if the key has a value of the same length, and the two together take at most 4,080 bytes.</summary>
    public bool TryWriteInPlace(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value) => ShardOf(hash).TryWriteInPlace(hash, key, value);

    /// <summary>Returns whether the key was there.</summary>
    public bool Delete(ReadOnlySpan<byte> key)
    {
        ulong hash = Hash(key);
        return ShardOf(hash).Delete(hash, key);
    }

    /// <summary>
    /// One step of a walk in order of hash, starting from 0: copies a few hundred entries, in no order, and returns
    /// where to go on, or null at the end. A key that is there for the whole walk is seen exactly once.
    /// An entry of over 4,080 bytes comes with an empty value.
    /// </summary>
    public ulong? Scan(ulong fromHash, EntryBatch batch)
    {
        batch.Clear();
        if (KeyHasher.ShardOf(fromHash) >= _shards.Length)
            return null;

        ulong next = ShardOf(fromHash).Scan(fromHash, batch);
        return next > fromHash && KeyHasher.ShardOf(next) < _shards.Length ? next : null;
    }

    private Shard ShardOf(ulong hash) => _shards[KeyHasher.ShardOf(hash)];
}
