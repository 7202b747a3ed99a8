using System.Numerics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>The keys that share a lock: an index and the cells that it points to. Any thread may call any method.</summary>
internal sealed unsafe class Shard(PagePool pool, KeyHasher hasher)
{
    // Enough to outlast a few small writes. A reader that still fails takes the lock, so writers can't starve it.
    private const int LockFreeAttempts = 4;

    private readonly CellHeap _cells = new(pool);
    private SegmentDirectory _index = new(pool, hasher);
    private SequenceLock _lock;
    private long _count;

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
            Cache.Prefetch(slot.Cell + Math.Max(slot.CellBytes - 1, 0));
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
                if (slot.IsChained)
                    break;
                length = CopyIfItFits(slot, destination);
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
            return new ValueReader(chain, pool);
        return length == KeyValueStore.Missing ? null : new ValueReader(copy[..length].ToArray());
    }

    /// <summary>Overwrites a value that lies in its cell with one of the same length; otherwise does nothing.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public bool TryWriteInPlace(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        if (value.Length > CellHeap.MaxCellBytes)
            return false;

        long version = _lock.Enter();
        bool fits = Find(hash, key, version, out Slot slot) != null && slot.ValueBytes == value.Length;
        if (fits)
            value.CopyTo(slot.Value);
        _lock.Exit(version);
        return fits;
    }

    public bool TryWrite(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan(key.Length, KeyValueStore.MaxKeyBytes);

        // A large value is copied before the lock is taken, unless only the old value's pages have room for it.
        PageChain chain = default;
        if (NeedsChain(key, value) && pool.TryCharge(PageChain.CostOf(value.Length)))
            chain = new PageChain(pool, value);

        using SequenceLock.Scope held = _lock.EnterScope();
        if (TryWriteLocked(hash, key, value, chain, held.Version))
            return true;

        if (chain.Exists)
            chain.Release(pool);
        return false;
    }

    public bool Delete(ulong hash, ReadOnlySpan<byte> key)
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        Slot* place = Find(hash, key, held.Version, out Slot slot);
        if (place == null)
            return false;

        _index.SegmentOf(hash).Remove(hash, place);
        Free(slot, held.Version);
        _index.Shrink(hash);
        _count--;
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

    private static bool NeedsChain(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value) => value.Length > CellHeap.MaxCellBytes - key.Length;

    private static long CostOf(Slot slot) => CellHeap.CostOf(slot.CellBytes) + (slot.IsChained ? PageChain.CostOf(slot.Chain.Length) : 0);

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static int CopyIfItFits(Slot slot, Span<byte> destination)
    {
        slot.Value.TryCopyTo(destination);
        return slot.ValueBytes;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private Slot* Find(ulong hash, ReadOnlySpan<byte> key, long version, out Slot slot) =>
        _index.SegmentOf(hash).Find(hash, key, ref _lock, version, out slot);

    [MethodImpl(MethodImplOptions.NoInlining)]
    private int ReadWithLock(ulong hash, ReadOnlySpan<byte> key, Span<byte> destination)
    {
        int length = CopyOrReference(hash, key, destination, out PageChain chain);
        if (chain.Exists)
        {
            if (length <= destination.Length)
                new PageChain.Cursor(chain).Read(destination[..length]);
            chain.Release(pool);
        }

        return length;
    }

    // Returns the value's length. A value in a cell is copied if it fits; to a larger one the caller gets a reference.
    private int CopyOrReference(ulong hash, ReadOnlySpan<byte> key, Span<byte> destination, out PageChain chain)
    {
        chain = default;
        using SequenceLock.Scope held = _lock.EnterScope();
        if (Find(hash, key, held.Version, out Slot slot) == null)
            return KeyValueStore.Missing;
        if (!slot.IsChained)
            return CopyIfItFits(slot, destination);

        chain = slot.Chain;
        chain.AddReference();
        return chain.Length;
    }

    private bool TryWriteLocked(ulong hash, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, PageChain chain, long version)
    {
        int valueBytes = NeedsChain(key, value) ? Slot.Chained : value.Length;
        int cellBytes = Slot.CellBytesOf(key.Length, valueBytes);
        long costBytes = CellHeap.CostOf(cellBytes) + (valueBytes == Slot.Chained && !chain.Exists ? PageChain.CostOf(value.Length) : 0);

        Slot* place = Find(hash, key, version, out Slot old);
        if (place == null ? !TryAdmit(hash, costBytes) : !pool.TryCharge(costBytes, CostOf(old)))
            return false;

        // The old entry goes first, so that the new one can have its pages.
        if (place != null)
            Free(old, version);

        var slot = new Slot(_cells.Push(CellHeap.ClassOf(cellBytes), key), key.Length, valueBytes);
        if (slot.IsChained)
            slot.Chain = chain.Exists ? chain : new PageChain(pool, value);
        else
            value.CopyTo(slot.Value);

        if (place != null)
        {
            *place = slot;
            return true;
        }

        _index.SegmentOf(hash).Add(hash, slot);
        _count++;
        return true;
    }

    private bool TryAdmit(ulong hash, long costBytes)
    {
        if (!pool.TryCharge(costBytes))
            return false;
        if (_index.TryMakeRoom(hash))
            return true;

        pool.Refund(costBytes);
        return false;
    }

    private void Free(Slot slot, long version)
    {
        if (slot.IsChained)
            slot.Chain.Release(pool);

        int sizeClass = CellHeap.ClassOf(slot.CellBytes);
        byte* top = _cells.Peek(sizeClass, out int topKeyBytes);
        if (top != slot.Cell)
        {
            var topKey = new ReadOnlySpan<byte>(top, topKeyBytes);
            Slot* place = Find(hasher.Hash(topKey), topKey, version, out Slot moved);
            *place = moved.MovedTo(slot.Cell);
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
                batch.Add(slot.Key, slot.IsChained ? default : slot.Value);
        }

        return _lock.IsUnchanged(version);
    }
}
