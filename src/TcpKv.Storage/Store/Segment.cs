using System.Diagnostics;
using System.Numerics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>A page of the index: an open-addressed table of buckets, for the keys whose hashes share a prefix.</summary>
internal readonly unsafe struct Segment
{
    /// <summary>The page's last cache line holds the segment's count, depth and next expiry, which no look-up needs.</summary>
    public const int BucketCount = (PagePool.PageBytes / 64) - 1;
    public const int SlotCount = BucketCount * Bucket.SlotCount;

    private readonly Bucket* _buckets;

    /// <summary>Makes an empty segment of a page.</summary>
    public Segment(byte* page, int depth)
    {
        Debug.Assert(PagePool.IsPage(page), "A segment fills a page.");
        new Span<byte>(page, PagePool.PageBytes).Clear();
        _buckets = (Bucket*)page;
        Depth = depth;
        NextExpiry = long.MaxValue;
    }

    public byte* Page => (byte*)_buckets;

    public ref int Count => ref ((int*)(_buckets + BucketCount))[0];

    /// <summary>How many bits of the hash, after the shard's, all keys in this segment have in common.</summary>
    public ref int Depth => ref ((int*)(_buckets + BucketCount))[1];

    /// <summary>No entry here expires before this, so until then the search for expired ones can pass the segment by.</summary>
    public ref long NextExpiry => ref ((long*)(_buckets + BucketCount))[1];

    /// <summary>The bucket at which the search for a hash starts.</summary>
    public Bucket* HomeOf(ulong hash) => _buckets + (((hash >> 8) & 0xFFFF) * BucketCount >> 16);

    /// <summary>Finds a key's slot, or returns null.</summary>
    /// <remarks>
    /// Without the lock this page may by now hold anything, even bytes that a client chose. So the search is bounded,
    /// and follows no slot before checking the version. The caller must check it again before trusting the result.
    /// </remarks>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Slot* Find(ulong hash, ReadOnlySpan<byte> key, ref SequenceLock guard, long version, out Slot slot)
    {
        slot = default;
        Bucket* home = HomeOf(hash);
        Bucket* bucket = home;
        do
        {
            for (uint matches = bucket->Match(Bucket.TagOf(hash)); matches != 0; matches &= matches - 1)
            {
                Slot* address = Bucket.SlotsOf(bucket) + BitOperations.TrailingZeroCount(matches);
                slot = Slot.Load(address);
                if (!guard.IsUnchanged(version))
                    return null;
                if (slot.Key.SequenceEqual(key))
                    return address;
            }
        }
        while (bucket->OverflowCount != 0 && (bucket = After(bucket)) != home);
        return null;
    }

    /// <summary>Adds a key that isn't there, to a segment that isn't full.</summary>
    public void Add(ulong hash, Slot slot)
    {
        Debug.Assert(Count < SlotCount, "The search for a free slot would never end.");
        Bucket* bucket = HomeOf(hash);
        uint free;
        for (; (free = bucket->Match(Bucket.EmptyTag)) == 0; bucket = After(bucket))
        {
            if (bucket->OverflowCount != byte.MaxValue)
                bucket->OverflowCount++;
        }

        int index = BitOperations.TrailingZeroCount(free);
        bucket->Tags[index] = Bucket.TagOf(hash);
        Bucket.SlotsOf(bucket)[index] = slot;
        Count++;
        NoteExpiry(slot);
    }

    public void NoteExpiry(Slot slot)
    {
        if (slot.HasExpiry)
            NextExpiry = Math.Min(NextExpiry, slot.Header->Deadline);
    }

    /// <summary>Removes the slot that <see cref="Find"/> returned for this hash.</summary>
    public void Remove(ulong hash, Slot* address)
    {
        Bucket* owner = _buckets + (((byte*)address - Page) / sizeof(Bucket));
        Debug.Assert(owner >= _buckets && owner < _buckets + BucketCount, "The slot is another segment's.");
        Debug.Assert(owner->Tags[address - Bucket.SlotsOf(owner)] == Bucket.TagOf(hash), "The slot is another key's.");
        for (Bucket* bucket = HomeOf(hash); bucket != owner; bucket = After(bucket))
        {
            Debug.Assert(bucket->OverflowCount > 0, "A search would have ended before the slot.");
            if (bucket->OverflowCount != byte.MaxValue)
                bucket->OverflowCount--;
        }

        owner->Tags[address - Bucket.SlotsOf(owner)] = Bucket.EmptyTag;
        Count--;
    }

    /// <summary>Copies the slots in use to a buffer of <see cref="SlotCount"/>, and returns that part of it.</summary>
    public Span<Slot> CopySlots(Span<Slot> buffer)
    {
        int count = 0;
        for (Bucket* bucket = _buckets; bucket < _buckets + BucketCount; bucket++)
        {
            for (uint used = bucket->Occupied; used != 0; used &= used - 1)
                buffer[count++] = Bucket.SlotsOf(bucket)[BitOperations.TrailingZeroCount(used)];
        }

        return buffer[..count];
    }

    /// <summary>Lists slots in use for <see cref="SlotAt"/>, from a hash's bucket on and around, until the buffer is full.</summary>
    public Span<int> ListSlots(ulong fromHash, Span<int> buffer)
    {
        int count = 0;
        Bucket* home = HomeOf(fromHash);
        Bucket* bucket = home;
        do
        {
            int first = (int)(bucket - _buckets) * Bucket.SlotCount;
            for (uint used = bucket->Occupied; used != 0 && count < buffer.Length; used &= used - 1)
                buffer[count++] = first + BitOperations.TrailingZeroCount(used);

            bucket = After(bucket);
        }
        while (count < buffer.Length && bucket != home);
        return buffer[..count];
    }

    /// <summary>The slot with an index under <see cref="SlotCount"/>, or null if it is not in use.</summary>
    public Slot* SlotAt(int index)
    {
        Debug.Assert((uint)index < SlotCount, "The slot is outside the page.");
        (uint bucketIndex, uint inBucket) = Math.DivRem((uint)index, Bucket.SlotCount);
        Bucket* bucket = _buckets + bucketIndex;
        return bucket->Tags[inBucket] == Bucket.EmptyTag ? null : Bucket.SlotsOf(bucket) + inBucket;
    }

    private Bucket* After(Bucket* bucket) => bucket + 1 == _buckets + BucketCount ? _buckets : bucket + 1;
}
