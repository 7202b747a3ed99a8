using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// A shard's entries. It keeps their index, their cells and their use of the budget in step. The caller must hold
/// <see cref="Lock"/> and pass its version, except for <see cref="SegmentOf"/> and <see cref="Find"/>.
/// </summary>
/// <remarks>A struct, so that a read reaches the index with no load in between.</remarks>
/// <param name="budget">The store's memory.</param>
/// <param name="hasher">The store's hash.</param>
/// <param name="clock">The time by which entries expire.</param>
/// <param name="lruClock">The time with which entries are stamped, or null if the store doesn't evict.</param>
/// <param name="counters">Where expired and evicted entries are counted.</param>
internal unsafe struct EntryTable(
    MemoryBudget budget, KeyHasher hasher, StoreClock clock, LruClock? lruClock, StoreCounters counters)
{
    public SequenceLock Lock;

    private readonly CellHeap _cells = new(budget.Pages);
    private SegmentDirectory _index = new(budget, hasher);
    private long _count;
    private bool _hasHadExpiry;

    public long Count => Volatile.Read(ref _count);

    public bool HasHadExpiry => Volatile.Read(ref _hasHadExpiry);

    public int StampBytes { get; } = lruClock is null ? 0 : LruClock.StampBytes;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Segment SegmentOf(ulong hash) => _index.SegmentOf(hash);

    /// <inheritdoc cref="Segment.Find"/>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Slot* Find(ulong hash, ReadOnlySpan<byte> key, long version, out Slot slot) =>
        _index.SegmentOf(hash).Find(hash, key, ref Lock, version, out slot);

    /// <summary>Finds a key for a read or a touch, which put off both its expiry and its eviction.</summary>
    public Slot* Use(ulong hash, ReadOnlySpan<byte> key, long version, out Slot slot)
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
    public readonly void Stamp(Slot slot)
    {
        if (lruClock is null)
            return;

        CellValue value = slot.Value;
        value.Stamp = lruClock.Now;
    }

    /// <summary>If the caller passes a chain, it has reserved the chain's cost, and it still owns the chain if the write is refused.</summary>
    /// <remarks>If this were inlined, it would use up its caller's inlining budget, and the small methods that it calls wouldn't be inlined.</remarks>
    [MethodImpl(MethodImplOptions.NoInlining)]
    public bool TryWrite(ulong hash, scoped in NewEntry entry, PageChain chain, long version, out long growthBytes)
    {
        Slot* address = FindUnexpired(hash, entry.Key, version, out Slot old, out _);
        long costBytes = entry.CostBytes;
        long replacedBytes = address == null ? 0 : CostOf(old);
        long unreservedBytes = chain.Exists ? costBytes - entry.ChainCostBytes : costBytes;
        growthBytes = costBytes - replacedBytes;
        if (address == null ? !TryReserveForNewKey(hash, unreservedBytes) : !TryFreeForOverwrite(old, replacedBytes, unreservedBytes, version))
            return false;

        if (entry.NeedsChain && !chain.Exists)
            chain = new PageChain(budget.Pages, entry.Value);

        Slot slot = entry.WriteTo(_cells, chain, clock);
        if (slot.HasExpiry)
            _hasHadExpiry = true;
        Stamp(slot);
        lruClock?.NoteWritten(costBytes);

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

    public bool Delete(ulong hash, ReadOnlySpan<byte> key, long version)
    {
        Slot* address = FindUnexpired(hash, key, version, out _, out _);
        if (address == null)
            return false;

        Remove(hash, address, version);
        _index.Shrink(hash);
        return true;
    }

    /// <summary>Describes as many entries as fit, from a position in the index on, and returns their number.</summary>
    [SkipLocalsInit]
    public int Sample(ulong position, Span<Candidate> candidates)
    {
        Segment segment = _index.SegmentOf(position);
        Span<int> indexes = segment.ListSlots(position, stackalloc int[candidates.Length]);
        foreach (int index in indexes)
        {
            Slot slot = *segment.SlotAt(index);
            CpuCache.Prefetch(slot.Cell + slot.KnownBytes);
        }

        // Read inside the lock, so that no stamp is later than this and passes for a very old one.
        uint useTime = lruClock!.Now;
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
    public void Evict(Candidate victim, long version)
    {
        Slot* address = _index.SegmentOf(victim.Position).SlotAt(victim.SlotIndex);
        if (address == null || address->Value.Stamp != victim.Stamp)
            return;

        counters.Add(address->HasExpiry && address->HasExpiredBy(clock.Now) ? StoreEvent.Expired : StoreEvent.Evicted);
        ulong hash = hasher.Hash(address->Key);
        Remove(hash, address, version);
        _index.Shrink(hash);
    }

    /// <summary>Removes the expired entries of the segment at a hash.</summary>
    [SkipLocalsInit]
    public void RemoveExpired(ulong hash, long now, long version)
    {
        Segment segment = _index.SegmentOf(hash);
        Span<int> indexes = segment.ListSlots(fromHash: 0, stackalloc int[Segment.SlotCount]);
        foreach (int index in indexes)
        {
            Slot slot = *segment.SlotAt(index);
            if (slot.HasExpiry)
                CpuCache.Prefetch(slot.Header);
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
        _index.Shrink(hash);
    }

    // Pages that readers hold leave the budget with their entry, so that a client that stalls can't block others' writes.
    private static long BytesHeldByReaders(Slot slot) =>
        slot.Value is { IsChained: true, Chain: { HasReaders: true } chain } ? chain.CostBytes : 0;

    /// <summary>Finds a key, but removes it if it has expired. The time is read only for an entry with an expiry.</summary>
    private Slot* FindUnexpired(ulong hash, ReadOnlySpan<byte> key, long version, out Slot slot, out long now)
    {
        Debug.Assert(Lock.IsHeld(version), "The entry may be removed.");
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

    private bool TryReserveForNewKey(ulong hash, long costBytes)
    {
        if (!budget.TryReserve(costBytes))
            return false;
        if (_index.TryMakeRoom(hash))
            return true;

        budget.Release(costBytes);
        return false;
    }

    /// <summary>Frees an entry, and keeps as much of its room as its successor needs. Only growth can be refused.</summary>
    private bool TryFreeForOverwrite(Slot old, long oldBytes, long newBytes, long version)
    {
        long detachedBytes = BytesHeldByReaders(old);
        long missingBytes = newBytes - (oldBytes - detachedBytes);
        bool isReserved = detachedBytes > 0
            ? budget.TryReserveAndDetach(Math.Max(missingBytes, 0), detachedBytes)
            : missingBytes <= 0 || budget.TryReserve(missingBytes);
        if (!isReserved)
            return false;

        Free(old, isDetached: detachedBytes > 0, version);
        if (missingBytes < 0)
            budget.Release(-missingBytes);
        return true;
    }

    private readonly int CellBytesOf(Slot slot) => (int)(slot.Value.End - slot.Cell) + StampBytes;

    private readonly long CostOf(Slot slot)
    {
        CellValue value = slot.Value;
        return CellHeap.CostOf(CellBytesOf(slot)) + (value.IsChained ? value.Chain.CostBytes : 0);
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
        budget.Release(costBytes - detachedBytes);
        _count--;
        Debug.Assert(_count >= 0, "More entries were removed than were added.");
    }

    private void Free(Slot slot, bool isDetached, long version)
    {
        Debug.Assert(Lock.IsHeld(version), "Cells move only under the lock.");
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
}
