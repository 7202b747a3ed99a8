using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// A shard's index, by extendible hashing: it grows by splitting one segment and shrinks by merging two, so no step
/// rehashes more than a page of slots. All but <see cref="SegmentOf"/> need the shard's lock.
/// </summary>
internal unsafe struct SegmentDirectory
{
    private const int SplitAtCount = Segment.SlotCount * 3 / 4;
    private const int MergeAtCount = SplitAtCount / 2;

    // A full store has no page for a split. Crowding the segment lets it still use the room that a delete frees.
    private const int MaxCount = Segment.SlotCount * 15 / 16;

    private readonly MemoryBudget _budget;
    private readonly KeyHasher _hasher;

    // A power of two in length. A segment of less than the greatest depth fills a run of neighbouring elements.
    private Segment[] _segments;

    public SegmentDirectory(MemoryBudget budget, KeyHasher hasher)
    {
        if (!budget.TryReserve(PagePool.PageBytes))
            throw new InsufficientMemoryException("There is no memory for the store's index.");

        _budget = budget;
        _hasher = hasher;
        _segments = [new Segment(budget.Pages.Take(), depth: 0)];
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Segment SegmentOf(ulong hash)
    {
        Segment[] segments = Volatile.Read(ref _segments);
        return segments[IndexOf(hash, segments.Length)];
    }

    /// <summary>Sees to it that the hash's segment can take one more key. Slots may move.</summary>
    public bool TryMakeRoom(ulong hash)
    {
        Segment segment = SegmentOf(hash);
        if (segment.Count >= SplitAtCount && segment.Depth < KeyHasher.PathBits && _budget.TryReserve(PagePool.PageBytes))
            Split(hash, segment);

        return SegmentOf(hash).Count < MaxCount;
    }

    /// <summary>Gives back the pages that a removal at this hash has made needless. Slots may move.</summary>
    public void Shrink(ulong hash)
    {
        Segment segment = SegmentOf(hash);
        while (segment.Depth > 0 && segment.Count <= MergeAtCount)
        {
            Segment sibling = SegmentOf(hash ^ LastBitOfPrefix(segment.Depth));
            if (sibling.Depth != segment.Depth || segment.Count + sibling.Count > MergeAtCount)
                return;

            Merge(hash, segment, sibling);
        }
    }

    /// <summary>The lowest of the bits that a segment's hashes share, which is also how many hashes it covers.</summary>
    public static ulong LastBitOfPrefix(int depth) => 1UL << (KeyHasher.ShardShift - depth);

    /// <summary>The first hash after the segment of this depth that covers a hash. Depth 0 is the whole shard.</summary>
    public static ulong EndOf(ulong hash, int depth) => (hash | (LastBitOfPrefix(depth) - 1)) + 1;

    private static int IndexOf(ulong hash, int length) => (int)((ulong)KeyHasher.PathOf(hash) * (uint)length >> KeyHasher.PathBits);

    [SkipLocalsInit]
    private void Split(ulong hash, Segment segment)
    {
        int depth = segment.Depth + 1;
        if (1 << depth > _segments.Length)
            Double();

        Debug.Assert(depth <= KeyHasher.PathBits, "The hash has no bit left to split on.");
        Span<Slot> slots = segment.CopySlots(stackalloc Slot[Segment.SlotCount]);
        Debug.Assert(slots.Length == segment.Count, "The segment's count is not that of its slots.");
        Assign(hash, new Segment(segment.Page, depth));
        Assign(hash ^ LastBitOfPrefix(depth), new Segment(_budget.Pages.Take(), depth));
        AddAll(slots);
    }

    [SkipLocalsInit]
    private void Merge(ulong hash, Segment segment, Segment sibling)
    {
        Debug.Assert(segment.Page != sibling.Page, "A segment is not its own sibling.");
        segment.Depth--;
        Assign(hash, segment);
        AddAll(sibling.CopySlots(stackalloc Slot[Segment.SlotCount]));
        _budget.Pages.Return(sibling.Page);
        _budget.Release(PagePool.PageBytes);
    }

    private void Double()
    {
        var doubled = new Segment[_segments.Length * 2];
        for (int i = 0; i < doubled.Length; i++)
            doubled[i] = _segments[i / 2];
        Volatile.Write(ref _segments, doubled);
    }

    private readonly void Assign(ulong hash, Segment segment)
    {
        int run = _segments.Length >> segment.Depth;
        int first = IndexOf(hash, _segments.Length) & -run;
        Debug.Assert(run > 0, "The directory is shallower than the segment.");

        // One store each, since a reader may be loading it. Span.Fill doesn't promise that.
        for (int i = first; i < first + run; i++)
            _segments[i] = segment;
    }

    private void AddAll(Span<Slot> slots)
    {
        foreach (Slot slot in slots)
            CpuCache.Prefetch(slot.Cell);

        foreach (Slot slot in slots)
        {
            ulong hash = _hasher.Hash(slot.Key);
            SegmentOf(hash).Add(hash, slot);
        }
    }
}
