using System.Diagnostics;
using System.Numerics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>The keys that share a lock: an index and the cells that it points to. Any thread may call any method.</summary>
/// <param name="budget">The store's memory.</param>
/// <param name="hasher">The store's hash.</param>
/// <param name="clock">The time by which entries expire.</param>
/// <param name="uses">The time with which entries are stamped, or null if the store doesn't evict.</param>
/// <param name="counters">Where expired and evicted entries are counted.</param>
internal sealed unsafe class Shard(MemoryBudget budget, KeyHasher hasher, StoreClock clock, UseClock? uses, StoreCounters counters)
{
    // Enough to outlast a few small writes. A reader that still fails takes the lock, so writers can't starve it.
    private const int LockFreeAttempts = 4;

    private readonly CellHeap _cells = new(budget.Pages);
    private readonly int _stampBytes = uses is null ? 0 : UseClock.StampBytes;
    private SegmentDirectory _index = new(budget, hasher);
    private SequenceLock _lock;
    private long _count;
    private bool _hasHadExpiry;

    public long Count => Volatile.Read(ref _count);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchSlot(ulong hash) => Cache.Prefetch(_index.SegmentOf(hash).HomeOf(hash));

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public void PrefetchEntry(ulong hash)
    {
        long version = Cache.ToleratesAnyAddress ? 0 : _lock.BeginRead();
        Bucket* bucket = _index.SegmentOf(hash).HomeOf(hash);
        uint matches = bucket->Match(Bucket.TagOf(hash));
        if (matches == 0)
        {
            // If the key exists, it most likely overflowed into the next bucket.
            Cache.Prefetch(bucket + 1);
            return;
        }

        Slot slot = Slot.Load(Bucket.SlotsOf(bucket) + BitOperations.TrailingZeroCount(matches));
        if (Cache.ToleratesAnyAddress || _lock.IsUnchanged(version))
        {
            Cache.Prefetch(slot.Cell);
            Cache.Prefetch(slot.Cell + Math.Max(slot.KnownBytes + _stampBytes - 1, 0));
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public int Read(ulong hash, ReadOnlySpan<byte> key, Span<byte> destination)
    {
        for (int attempt = 0; attempt < LockFreeAttempts; attempt++)
        {
            long version = _lock.BeginRead();
            int length = KeyValueStore.Missing;
            if (Find(hash, key, version, out Slot slot) != null)
            {
                if (!slot.IsPlain)
                    return ReadNotPlain(hash, key, slot, version, destination);

                // Only a holder of the lock may write to a cell, so a read that is due to stamp it takes the lock.
                if (uses is not null && slot.PlainStamp != uses.Now)
                    break;
                length = CopyIfItFits(slot.PlainValue, destination);
            }

            if (_lock.IsUnchanged(version))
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

        long version = _lock.Enter();
        bool fits = Find(hash, key, version, out Slot slot) != null && slot.ValueBytes == value.Length;
        if (fits)
        {
            value.CopyTo(slot.PlainValue);
            Stamp(slot);
        }

        _lock.Exit(version);
        return fits;
    }

    public NewEntry Describe(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, Expiry expiry) => new(key, value, expiry, _stampBytes);

    /// <param name="hash">The key's hash.</param>
    /// <param name="entry">From <see cref="Describe"/>.</param>
    /// <param name="growthBytes">How much room the write took or, if it was refused, needs.</param>
    public bool TryWrite(ulong hash, scoped in NewEntry entry, out long growthBytes)
    {
        // A large value is copied before the lock is taken, unless only the old value's pages have room for it.
        PageChain chain = default;
        if (entry.NeedsChain && budget.TryCharge(entry.ChainCostBytes))
            chain = new PageChain(budget.Pages, entry.Value);

        using SequenceLock.Scope held = _lock.EnterScope();
        if (TryWriteLocked(hash, entry, chain, held.Version, out growthBytes))
            return true;

        if (chain.Exists)
        {
            chain.Free(budget.Pages);
            budget.Refund(entry.ChainCostBytes);
        }

        return false;
    }

    public bool Touch(ulong hash, ReadOnlySpan<byte> key)
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        return Use(hash, key, held.Version, out _) != null;
    }

    public bool Delete(ulong hash, ReadOnlySpan<byte> key)
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        Slot* address = FindUnexpired(hash, key, held.Version, out _, out _);
        if (address == null)
            return false;

        Remove(hash, address, held.Version);
        _index.Shrink(hash);
        return true;
    }

    /// <summary>Describes as many entries as fit, from a position in the index on, and returns their number.</summary>
    [SkipLocalsInit]
    public int Sample(ulong position, Span<Candidate> candidates)
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        Segment segment = _index.SegmentOf(position);
        Span<int> indexes = segment.ListSlots(position, stackalloc int[candidates.Length]);
        foreach (int index in indexes)
        {
            Slot slot = *segment.SlotAt(index);
            Cache.Prefetch(slot.Cell + slot.KnownBytes);
        }

        // Read inside the lock, so that no stamp is later than this and passes for a very old one.
        uint useTime = uses!.Now;
        long now = clock.Now;
        for (int i = 0; i < indexes.Length; i++)
        {
            Slot slot = *segment.SlotAt(indexes[i]);
            uint stamp = slot.Value.Stamp;
            candidates[i] = new Candidate(position, indexes[i], stamp, slot.HasExpiredBy(now) ? uint.MaxValue : useTime - stamp);
        }

        return indexes.Length;
    }

    /// <summary>Removes a sampled entry, unless it has been used or moved since.</summary>
    public void Evict(Candidate victim)
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        Slot* address = _index.SegmentOf(victim.Position).SlotAt(victim.SlotIndex);
        if (address == null || address->Value.Stamp != victim.Stamp)
            return;

        counters.Add(address->HasExpiry && address->HasExpiredBy(clock.Now) ? StoreEvent.Expired : StoreEvent.Evicted);
        ulong hash = hasher.Hash(address->Key);
        Remove(hash, address, held.Version);
        _index.Shrink(hash);
    }

    /// <summary>Removes the expired entries of the segment at a hash, and returns whether it took the lock for that.</summary>
    /// <param name="fromHash">A hash in the segment.</param>
    /// <param name="now">The store's time.</param>
    /// <param name="nextHash">Where to go on.</param>
    public bool ReclaimExpired(ulong fromHash, long now, out ulong nextHash)
    {
        if (!Volatile.Read(ref _hasHadExpiry))
        {
            nextHash = SegmentDirectory.EndOf(fromHash, depth: 0);
            return false;
        }

        long version = _lock.BeginRead();
        Segment segment = _index.SegmentOf(fromHash);
        nextHash = SegmentDirectory.EndOf(fromHash, segment.Depth);
        if (segment.NextExpiry > now && _lock.IsUnchanged(version))
            return false;

        using SequenceLock.Scope held = _lock.EnterScope();
        segment = _index.SegmentOf(fromHash);
        nextHash = SegmentDirectory.EndOf(fromHash, segment.Depth);
        if (segment.NextExpiry <= now)
        {
            RemoveExpired(segment, now, held.Version);
            _index.Shrink(fromHash);
        }

        return true;
    }

    /// <summary>Copies the entries from a hash to the end of its segment, and returns the first hash after that.</summary>
    public ulong Scan(ulong fromHash, EntryBatch batch)
    {
        ulong end;
        for (int attempt = 0; attempt < LockFreeAttempts; attempt++)
        {
            if (TryScan(fromHash, batch, _lock.BeginRead(), out end))
                return end;
        }

        using SequenceLock.Scope held = _lock.EnterScope();
        TryScan(fromHash, batch, held.Version, out end);
        return end;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static int CopyIfItFits(Span<byte> value, Span<byte> destination)
    {
        value.TryCopyTo(destination);
        return value.Length;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private Slot* Find(ulong hash, ReadOnlySpan<byte> key, long version, out Slot slot) =>
        _index.SegmentOf(hash).Find(hash, key, ref _lock, version, out slot);

    /// <summary>Finds a key, but removes it if it has expired. The time is read only for an entry with an expiry.</summary>
    private Slot* FindUnexpired(ulong hash, ReadOnlySpan<byte> key, long version, out Slot slot, out long now)
    {
        Debug.Assert(_lock.IsHeld(version), "The entry may be removed.");
        now = 0;
        Slot* address = Find(hash, key, version, out slot);
        if (address == null || !slot.HasExpiry)
            return address;

        now = clock.Now;
        if (!slot.HasExpiredBy(now))
            return address;

        counters.Add(StoreEvent.Expired);
        Remove(hash, address, version);
        _index.Shrink(hash);
        return null;
    }

    /// <summary>Finds a key for a read or a touch, which put off both its expiry and its eviction.</summary>
    private Slot* Use(ulong hash, ReadOnlySpan<byte> key, long version, out Slot slot)
    {
        Slot* address = FindUnexpired(hash, key, version, out slot, out long now);
        if (address == null)
            return null;

        if (slot.HasExpiry)
            slot.Header->Renew(now);
        Stamp(slot);
        return address;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private void Stamp(Slot slot)
    {
        if (uses is null)
            return;

        CellValue value = slot.Value;
        value.Stamp = uses.Now;
    }

    // An entry with only a lifetime, whose read has nothing to record, still needs no lock.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private int ReadNotPlain(ulong hash, ReadOnlySpan<byte> key, Slot slot, long version, Span<byte> destination)
    {
        CellValue value = slot.Value;
        bool needsLock = !_lock.IsUnchanged(version)
            || value.IsChained
            || slot.Header->IsSliding
            || slot.HasExpiredBy(clock.Now)
            || (uses is not null && value.Stamp != uses.Now);
        if (!needsLock)
        {
            int length = CopyIfItFits(value.Bytes, destination);
            if (_lock.IsUnchanged(version))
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
        using SequenceLock.Scope held = _lock.EnterScope();
        if (Use(hash, key, held.Version, out Slot slot) == null)
            return KeyValueStore.Missing;

        CellValue value = slot.Value;
        if (!value.IsChained)
            return CopyIfItFits(value.Bytes, destination);

        chain = value.Chain;
        chain.AddReference();
        return chain.Length;
    }

    private bool TryWriteLocked(ulong hash, scoped in NewEntry entry, PageChain chain, long version, out long growthBytes)
    {
        Slot* address = FindUnexpired(hash, entry.Key, version, out Slot old, out _);
        long costBytes = entry.CostBytes;
        long replacedBytes = address == null ? 0 : CostOf(old);
        long unpaidBytes = chain.Exists ? costBytes - entry.ChainCostBytes : costBytes;
        growthBytes = costBytes - replacedBytes;
        if (address == null ? !TryAdmit(hash, unpaidBytes) : !TryExchange(old, replacedBytes, unpaidBytes, version))
            return false;

        if (entry.NeedsChain && !chain.Exists)
            chain = new PageChain(budget.Pages, entry.Value);

        Slot slot = entry.WriteTo(_cells, chain, clock);
        if (slot.HasExpiry)
            _hasHadExpiry = true;
        Stamp(slot);
        uses?.NoteWritten(costBytes);

        Segment segment = _index.SegmentOf(hash);
        if (address == null)
        {
            segment.Add(hash, slot);
            _count++;
        }
        else
        {
            *address = slot;
            segment.NoteExpiry(slot);
        }

        return true;
    }

    private bool TryAdmit(ulong hash, long costBytes)
    {
        if (!budget.TryCharge(costBytes))
            return false;
        if (_index.TryMakeRoom(hash))
            return true;

        budget.Refund(costBytes);
        return false;
    }

    /// <summary>Frees an entry, and keeps as much of its room as its successor needs. Only growth can be refused.</summary>
    private bool TryExchange(Slot old, long oldBytes, long newBytes, long version)
    {
        long detachedBytes = BytesHeldByReaders(old);
        long missingBytes = newBytes - (oldBytes - detachedBytes);
        bool isPaid = detachedBytes > 0
            ? budget.TryChargeAndDetach(Math.Max(missingBytes, 0), detachedBytes)
            : missingBytes <= 0 || budget.TryCharge(missingBytes);
        if (!isPaid)
            return false;

        Free(old, isDetached: detachedBytes > 0, version);
        if (missingBytes < 0)
            budget.Refund(-missingBytes);
        return true;
    }

    // They leave the budget with their entry: a client that stalls must not be able to stop others' writes.
    private static long BytesHeldByReaders(Slot slot) =>
        slot.Value is { IsChained: true, Chain: { HasReaders: true } chain } ? chain.CostBytes : 0;

    private int CellBytesOf(Slot slot) => (int)(slot.Value.End - slot.Cell) + _stampBytes;

    private long CostOf(Slot slot)
    {
        CellValue value = slot.Value;
        return CellHeap.CostOf(CellBytesOf(slot)) + (value.IsChained ? value.Chain.CostBytes : 0);
    }

    [SkipLocalsInit]
    private void RemoveExpired(Segment segment, long now, long version)
    {
        Span<int> indexes = segment.ListSlots(fromHash: 0, stackalloc int[Segment.SlotCount]);
        foreach (int index in indexes)
        {
            Slot slot = *segment.SlotAt(index);
            if (slot.HasExpiry)
                Cache.Prefetch(slot.Header);
        }

        // Each slot is read only when it is due, since a removal moves another entry's cell.
        int countBefore = segment.Count;
        segment.NextExpiry = long.MaxValue;
        foreach (int index in indexes)
        {
            Slot* address = segment.SlotAt(index);
            if (address->HasExpiredBy(now))
                Remove(hasher.Hash(address->Key), address, version);
            else
                segment.NoteExpiry(*address);
        }

        counters.Add(StoreEvent.Expired, countBefore - segment.Count);
    }

    /// <summary>Leaves every other slot where it is. Shrink the index afterwards.</summary>
    private void Remove(ulong hash, Slot* address, long version)
    {
        Slot slot = *address;
        _index.SegmentOf(hash).Remove(hash, address);
        long costBytes = CostOf(slot);
        long detachedBytes = BytesHeldByReaders(slot);
        if (detachedBytes > 0)
            budget.Detach(detachedBytes);

        Free(slot, isDetached: detachedBytes > 0, version);
        budget.Refund(costBytes - detachedBytes);
        _count--;
        Debug.Assert(_count >= 0, "More entries were removed than were added.");
    }

    private void Free(Slot slot, bool isDetached, long version)
    {
        Debug.Assert(_lock.IsHeld(version), "Cells move only under the lock.");
        if (isDetached)
            slot.Value.Chain.Release(budget);
        else if (slot.Value.IsChained)
            slot.Value.Chain.Free(budget.Pages);

        int sizeClass = CellHeap.ClassOf(CellBytesOf(slot));
        byte* top = _cells.Peek(sizeClass, out int topKeyBytes);
        if (top != slot.Cell)
        {
            var topKey = new ReadOnlySpan<byte>(top, topKeyBytes);
            Slot* address = Find(hasher.Hash(topKey), topKey, version, out Slot moved);
            Debug.Assert(address != null && moved.Cell == top, "Every cell has a slot.");
            *address = moved.MovedTo(slot.Cell);
        }

        _cells.Remove(sizeClass, slot.Cell);
    }

    [SkipLocalsInit]
    private bool TryScan(ulong fromHash, EntryBatch batch, long version, out ulong end)
    {
        Segment segment = _index.SegmentOf(fromHash);
        Span<Slot> slots = segment.CopySlots(stackalloc Slot[Segment.SlotCount]);
        ulong width = SegmentDirectory.LastBitOfPrefix(segment.Depth);
        ulong start = fromHash & ~(width - 1);
        end = start + width;
        if (!_lock.IsUnchanged(version))
            return false;

        foreach (Slot slot in slots)
            Cache.Prefetch(slot.Cell);

        batch.Clear();
        foreach (Slot slot in slots)
        {
            if (fromHash == start || hasher.Hash(slot.Key) >= fromHash)
                batch.Add(slot.Key, slot.IsPlain ? slot.PlainValue : default);
        }

        return _lock.IsUnchanged(version);
    }
}
