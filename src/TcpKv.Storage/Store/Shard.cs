using System.Numerics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// The keys that share a lock. It decides which calls can do without that lock, and takes it for the others, which
/// its <see cref="EntryTable"/> carries out. Any thread may call any method.
/// </summary>
/// <inheritdoc cref="EntryTable" path="/param"/>
internal sealed unsafe class Shard(MemoryBudget budget, KeyHasher hasher, StoreClock clock, LruClock? lruClock, StoreCounters counters)
{
    // Enough to outlast a few small writes. A reader that still fails takes the lock, so writers can't starve it.
    private const int LockFreeAttempts = 4;

    private EntryTable _entries = new(budget, hasher, clock, lruClock, counters);

    public long Count => _entries.Count;

    private ref SequenceLock Lock => ref _entries.Lock;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchSlot(ulong hash) => CpuCache.Prefetch(_entries.SegmentOf(hash).HomeOf(hash));

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchEntry(ulong hash)
    {
        long version = CpuCache.ToleratesAnyAddress ? 0 : Lock.BeginRead();
        Bucket* bucket = _entries.SegmentOf(hash).HomeOf(hash);
        uint matches = bucket->Match(Bucket.TagOf(hash));
        if (matches == 0)
        {
            // If the key exists, it most likely overflowed into the next bucket.
            CpuCache.Prefetch(bucket + 1);
            return;
        }

        Slot slot = Slot.Load(Bucket.SlotsOf(bucket) + BitOperations.TrailingZeroCount(matches));
        if (CpuCache.ToleratesAnyAddress || Lock.IsUnchanged(version))
        {
            CpuCache.Prefetch(slot.Cell);
            CpuCache.Prefetch(slot.Cell + Math.Max(slot.KnownBytes + _entries.StampBytes - 1, 0));
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public int Read(ulong hash, ReadOnlySpan<byte> key, Span<byte> destination)
    {
        for (int attempt = 0; attempt < LockFreeAttempts; attempt++)
        {
            long version = Lock.BeginRead();
            int length = KeyValueStore.Missing;
            if (_entries.Find(hash, key, version, out Slot slot) != null)
            {
                if (!slot.IsPlain)
                    return ReadNotPlain(hash, key, slot, version, destination);

                // Only a holder of the lock may write to a cell, so a read that is due to stamp it takes the lock.
                if (lruClock is not null && slot.PlainStamp != lruClock.Now)
                    break;
                length = CopyIfItFits(slot.PlainValue, destination);
            }

            if (Lock.IsUnchanged(version))
                return length;
            Thread.SpinWait(1);
        }

        return ReadWithLock(hash, key, destination);
    }

    [SkipLocalsInit]
    public ValueReader? Open(ulong hash, ReadOnlySpan<byte> key)
    {
        Span<byte> copy = stackalloc byte[CellHeap.MaxCellBytes];
        int length = CopyOrReference(hash, key, copy, out PageChain chain);
        if (chain.Exists)
            return new ValueReader(chain, budget);
        return length == KeyValueStore.Missing ? null : new ValueReader(copy[..length].ToArray());
    }

    /// <summary>Overwrites a plain value with one of the same length; otherwise does nothing.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public bool TryWriteInPlace(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        if (value.Length > CellHeap.MaxCellBytes)
            return false;

        long version = Lock.Enter();
        bool fits = _entries.Find(hash, key, version, out Slot slot) != null && slot.ValueBytes == value.Length;
        if (fits)
        {
            value.CopyTo(slot.PlainValue);
            _entries.Stamp(slot);
        }

        Lock.Exit(version);
        return fits;
    }

    public NewEntry Describe(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, Expiry expiry) =>
        new(key, value, expiry, _entries.StampBytes);

    /// <param name="hash">The key's hash.</param>
    /// <param name="entry">From <see cref="Describe"/>.</param>
    /// <param name="growthBytes">How much room the write took or, if it was refused, needs.</param>
    public bool TryWrite(ulong hash, scoped in NewEntry entry, out long growthBytes)
    {
        // A large value is copied before the lock is taken, unless only the old value's pages have room for it.
        PageChain chain = default;
        if (entry.NeedsChain && budget.TryReserve(entry.ChainCostBytes))
            chain = new PageChain(budget.Pages, entry.Value);

        using SequenceLock.Scope held = Lock.EnterScope();
        if (_entries.TryWrite(hash, entry, chain, held.Version, out growthBytes))
            return true;

        if (chain.Exists)
        {
            chain.Free(budget.Pages);
            budget.Release(entry.ChainCostBytes);
        }

        return false;
    }

    public bool Touch(ulong hash, ReadOnlySpan<byte> key)
    {
        using SequenceLock.Scope held = Lock.EnterScope();
        return _entries.Use(hash, key, held.Version, out _) != null;
    }

    public bool Delete(ulong hash, ReadOnlySpan<byte> key)
    {
        using SequenceLock.Scope held = Lock.EnterScope();
        return _entries.Delete(hash, key, held.Version);
    }

    /// <inheritdoc cref="EntryTable.Sample"/>
    public int Sample(ulong position, Span<Candidate> candidates)
    {
        using SequenceLock.Scope held = Lock.EnterScope();
        return _entries.Sample(position, candidates);
    }

    /// <inheritdoc cref="EntryTable.Evict"/>
    public void Evict(Candidate victim)
    {
        using SequenceLock.Scope held = Lock.EnterScope();
        _entries.Evict(victim, held.Version);
    }

    /// <summary>Removes the expired entries of the segment at a hash, and returns whether it took the lock for that.</summary>
    /// <param name="fromHash">A hash in the segment.</param>
    /// <param name="now">The store's time.</param>
    /// <param name="nextHash">Where to go on.</param>
    public bool ReclaimExpired(ulong fromHash, long now, out ulong nextHash)
    {
        if (!_entries.HasHadExpiry)
        {
            nextHash = SegmentDirectory.EndOf(fromHash, depth: 0);
            return false;
        }

        long version = Lock.BeginRead();
        Segment segment = _entries.SegmentOf(fromHash);
        nextHash = SegmentDirectory.EndOf(fromHash, segment.Depth);
        if (segment.NextExpiry > now && Lock.IsUnchanged(version))
            return false;

        using SequenceLock.Scope held = Lock.EnterScope();
        segment = _entries.SegmentOf(fromHash);
        nextHash = SegmentDirectory.EndOf(fromHash, segment.Depth);
        if (segment.NextExpiry <= now)
            _entries.RemoveExpired(fromHash, now, held.Version);

        return true;
    }

    /// <summary>Copies the entries from a hash to the end of its segment, and returns the first hash after that.</summary>
    public ulong Scan(ulong fromHash, EntryBatch batch)
    {
        ulong end;
        for (int attempt = 0; attempt < LockFreeAttempts; attempt++)
        {
            if (TryScan(fromHash, batch, Lock.BeginRead(), out end))
                return end;
        }

        using SequenceLock.Scope held = Lock.EnterScope();
        TryScan(fromHash, batch, held.Version, out end);
        return end;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static int CopyIfItFits(Span<byte> value, Span<byte> destination)
    {
        value.TryCopyTo(destination);
        return value.Length;
    }

    // An entry with only a lifetime, whose read has nothing to record, still needs no lock.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private int ReadNotPlain(ulong hash, ReadOnlySpan<byte> key, Slot slot, long version, Span<byte> destination)
    {
        CellValue value = slot.Value;
        bool needsLock = !Lock.IsUnchanged(version)
            || value.IsChained
            || slot.Header->IsSliding
            || slot.HasExpiredBy(clock.Now)
            || (lruClock is not null && value.Stamp != lruClock.Now);
        if (!needsLock)
        {
            int length = CopyIfItFits(value.Bytes, destination);
            if (Lock.IsUnchanged(version))
                return length;
        }

        return ReadWithLock(hash, key, destination);
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    private int ReadWithLock(ulong hash, ReadOnlySpan<byte> key, Span<byte> destination)
    {
        int length = CopyOrReference(hash, key, destination, out PageChain chain);
        if (chain.Exists)
        {
            if (length <= destination.Length)
                new PageChain.Cursor(chain).Read(destination[..length]);
            chain.Release(budget);
        }

        return length;
    }

    // Returns the value's length. A value in a cell is copied if it fits; to a larger one the caller gets a reference.
    private int CopyOrReference(ulong hash, ReadOnlySpan<byte> key, Span<byte> destination, out PageChain chain)
    {
        chain = default;
        using SequenceLock.Scope held = Lock.EnterScope();
        if (_entries.Use(hash, key, held.Version, out Slot slot) == null)
            return KeyValueStore.Missing;

        CellValue value = slot.Value;
        if (!value.IsChained)
            return CopyIfItFits(value.Bytes, destination);

        chain = value.Chain;
        chain.AddReference();
        return chain.Length;
    }

    [SkipLocalsInit]
    private bool TryScan(ulong fromHash, EntryBatch batch, long version, out ulong end)
    {
        Segment segment = _entries.SegmentOf(fromHash);
        Span<Slot> slots = segment.CopySlots(stackalloc Slot[Segment.SlotCount]);
        ulong width = SegmentDirectory.LastBitOfPrefix(segment.Depth);
        ulong start = fromHash & ~(width - 1);
        end = start + width;
        if (!Lock.IsUnchanged(version))
            return false;

        foreach (Slot slot in slots)
            CpuCache.Prefetch(slot.Cell);

        batch.Clear();
        foreach (Slot slot in slots)
        {
            if (fromHash == start || hasher.Hash(slot.Key) >= fromHash)
                batch.Add(slot.Key, slot.IsPlain ? slot.PlainValue : default);
        }

        return Lock.IsUnchanged(version);
    }
}
