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

    private const int SegmentsPerReclaim = 256;

    // A write that evicts fails only while other writers hold all the room. They need it no longer than a copy takes.
    private const int MaxEvictingAttempts = 100;

    private readonly Shard[] _shards;
    private readonly KeyHasher _hasher;
    private readonly MemoryBudget _budget;
    private readonly StoreClock _clock;
    private readonly LruClock? _lruClock;
    private readonly Evictor? _evictor;

    /// <param name="maxBytes">The bound on memory, bookkeeping included; at least 1 MiB. None of it is touched up front.</param>
    /// <param name="eviction">What a write does when it finds no room.</param>
    /// <param name="time">The clock by which keys expire, if not the system's.</param>
    public KeyValueStore(long maxBytes, Eviction eviction = Eviction.None, TimeProvider? time = null)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(maxBytes, MinBytes);
        long wantedShards = Math.Min(Environment.ProcessorCount * ShardsPerCore, maxBytes / MinShardBytes);
        int shardCount = 1 << BitOperations.Log2((uint)Math.Clamp(wantedShards, 1, KeyHasher.MaxShards));
        long slackBytes = (long)shardCount * CellHeap.SlackBytes;
        long limitBytes = maxBytes - slackBytes - (maxBytes / BytesPerDirectoryByte);
        int stripeCount = Math.Min(shardCount, StoreCounters.StripeCount);

        MaxBytes = maxBytes;
        _hasher = new KeyHasher(shardCount);
        _budget = new MemoryBudget(limitBytes, slackBytes, stripeCount, recallsBeforeRefusing: eviction == Eviction.None);
        _clock = new StoreClock(time ?? TimeProvider.System);
        _lruClock = eviction == Eviction.Lru ? new LruClock(limitBytes) : null;
        _shards = [.. Enumerable.Range(0, shardCount).Select(_ => new Shard(_budget, _hasher, _clock, _lruClock, Counters))];
        _evictor = _lruClock is null ? null : new Evictor(_shards, _budget, _lruClock);
    }

    /// <summary>What to tell a client whose write was refused, in UTF-8.</summary>
    public static ReadOnlySpan<byte> FullMessage => "The store is full: delete keys or raise MaxMemoryMb."u8;

    public long MaxBytes { get; }

    public bool Evicts => _evictor is not null;

    /// <summary>What <see cref="UsedBytes"/> can reach: <see cref="MaxBytes"/> less a reserve for partly filled pages.</summary>
    public long CapacityBytes => _budget.LimitBytes;

    /// <summary>What the entries and their index take now.</summary>
    public long UsedBytes => _budget.ReservedBytes;

    /// <summary>Large values that have left the store while a <see cref="ValueReader"/> holds them. They come on top of the bound.</summary>
    public long DetachedBytes => _budget.DetachedBytes;

    /// <summary>The memory that the store has taken from the system.</summary>
    public long ResidentBytes => _budget.Pages.ResidentBytes;

    /// <summary>The store counts all but hits and misses, which its callers add with a <see cref="ReadCounts"/>.</summary>
    public StoreCounters Counters { get; } = new();

    /// <summary>This includes expired keys that have yet to be reclaimed.</summary>
    public long Count => _shards.Sum(shard => shard.Count);

    /// <summary>The hash that the other methods take along with this key. It differs between stores.</summary>
    public ulong Hash(ReadOnlySpan<byte> key) => _hasher.Hash(key);

    /// <summary>The first pass over a batch: starts loading the line of the index that the hash leads to.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchSlot(ulong hash) => ShardOf(hash).PrefetchSlot(hash);

    /// <summary>The second pass over a batch: starts loading the entry that this line points to.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchEntry(ulong hash) => ShardOf(hash).PrefetchEntry(hash);

    /// <summary>Does the first (0) or second (1) prefetching pass, for a caller that doesn't keep the keys' hashes between passes.</summary>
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

    /// <summary>Stores a value of any size, with no expiry. If there is no room to be had, leaves the key as it is and returns false.</summary>
    public bool TryWrite(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value) => TryWrite(Hash(key), key, value);

    /// <inheritdoc cref="TryWrite(ReadOnlySpan{byte}, ReadOnlySpan{byte})"/>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public bool TryWrite(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value) =>
        ShardOf(hash).TryWriteInPlace(hash, key, value) || TryWrite(hash, key, value, expiry: default);

    /// <summary>Stores a value until it expires. If there is no room to be had, leaves the key as it is and returns false.</summary>
    [MethodImpl(MethodImplOptions.NoInlining)]
    public bool TryWrite(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, Expiry expiry)
    {
        Shard shard = ShardOf(hash);
        NewEntry entry = shard.Describe(key, value, expiry);
        if (shard.TryWrite(hash, entry, out long neededBytes) || TryWriteByEvicting(hash, entry, neededBytes))
            return true;

        Counters.Add(StoreEvent.Refused);
        return false;
    }

    /// <summary>Writes only if the key has no expiry and a value of the same length, which is small enough to lie in its cell.</summary>
    public bool TryWriteInPlace(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value) => ShardOf(hash).TryWriteInPlace(hash, key, value);

    /// <summary>Counts as a use of the key, as a read does. Returns whether the key was there.</summary>
    public bool Touch(ulong hash, ReadOnlySpan<byte> key) => ShardOf(hash).Touch(hash, key);

    /// <summary>Returns whether the key was there.</summary>
    public bool Delete(ReadOnlySpan<byte> key)
    {
        ulong hash = Hash(key);
        return ShardOf(hash).Delete(hash, key);
    }

    /// <summary>
    /// One step of a walk in order of hash, starting from 0: copies a few hundred entries, in no order, and returns
    /// where to go on, or null at the end. A key that is there for the whole walk is seen exactly once.
    /// An entry of over 4,080 bytes comes with an empty value, and so does one with an expiry, expired or not.
    /// </summary>
    public ulong? Scan(ulong fromHash, EntryBatch batch)
    {
        batch.Clear();
        if (KeyHasher.ShardOf(fromHash) >= _shards.Length)
            return null;

        return NextOrEnd(fromHash, ShardOf(fromHash).Scan(fromHash, batch));
    }

    /// <summary>
    /// One step of a walk that frees the room of expired keys, starting from 0. Returns where to go on, or null at the
    /// end. A step holds a lock at most once, for at most one page of the index.
    /// </summary>
    public ulong? ReclaimExpired(ulong fromHash)
    {
        long now = _clock.Now;
        ulong? position = fromHash;
        bool hasLocked = false;
        for (int step = 0; step < SegmentsPerReclaim && !hasLocked && position is { } hash; step++)
        {
            hasLocked = ShardOf(hash).ReclaimExpired(hash, now, out ulong next);
            position = NextOrEnd(hash, next);
        }

        return position;
    }

    /// <summary>
    /// Call this a few times a minute. Later uses of keys then rank above earlier ones even if nothing was written in
    /// between, and pages that were free for the whole period become idle.
    /// </summary>
    public void EndPeriod()
    {
        _lruClock?.Tick();
        _budget.Pages.FindIdlePages();
    }

    /// <inheritdoc cref="PagePool.ReleaseIdlePages"/>
    public bool ReleaseIdlePages() => _budget.Pages.ReleaseIdlePages();

    private bool TryWriteByEvicting(ulong hash, scoped in NewEntry entry, long neededBytes)
    {
        if (_evictor?.CouldFit(entry) != true)
            return false;

        SpinWait wait = default;
        for (int attempt = 0; attempt < MaxEvictingAttempts; attempt++)
        {
            bool hasRoom = _evictor.TryMakeRoom(neededBytes);
            if (ShardOf(hash).TryWrite(hash, entry, out neededBytes))
                return true;
            if (!hasRoom)
                wait.SpinOnce();
        }

        return false;
    }

    // The end of the last of 256 shards wraps around to 0.
    private ulong? NextOrEnd(ulong hash, ulong next) => next > hash && KeyHasher.ShardOf(next) < _shards.Length ? next : null;

    private Shard ShardOf(ulong hash) => _shards[KeyHasher.ShardOf(hash)];
}
