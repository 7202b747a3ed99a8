using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>An entry that was seen in a sample: by its position in the index, since its cell may move.</summary>
/// <param name="Position">A hash that leads to its segment.</param>
/// <param name="SlotIndex">Its slot in the segment.</param>
/// <param name="Stamp">Its time of last use. Any entry that has this stamp in that slot later is just as old, and may be evicted instead.</param>
/// <param name="Age">Ticks of the <see cref="LruClock"/> since its last use. An expired entry is the oldest.</param>
internal readonly record struct Candidate(ulong Position, int SlotIndex, uint Stamp, uint Age);

/// <summary>
/// Makes room in a full store by approximate LRU: it samples entries at a random position in the index, and drops the
/// oldest few. It holds one shard's lock at a time, for one sample or one entry. Any thread may call any method.
/// </summary>
internal sealed class Evictor(Shard[] shards, MemoryBudget budget, LruClock lruClock)
{
    private const int SampleSize = 64;
    private const int CandidatesPerVictim = 8;

    private uint _recalledAt = uint.MaxValue;

    /// <summary>Whether the entry would fit if all others went. If not, evicting would only empty the store.</summary>
    public bool CouldFit(scoped in NewEntry entry) =>
        entry.CostBytes + ((long)shards.Length * PagePool.PageBytes) <= budget.LimitBytes;

    /// <summary>
    /// Evicts until these bytes are free, and a page more, which lets the index grow and spares the next few writes
    /// from evicting. Returns false if the entries ran out first.
    /// </summary>
    [SkipLocalsInit]
    public bool TryMakeRoom(long bytes)
    {
        Span<Candidate> buffer = stackalloc Candidate[SampleSize];
        scoped Span<Candidate> victims = [];

        // Other cores' unused leases are taken back before any key is evicted. Doing so at every eviction would slow
        // all the cores, so it happens once for each tick of the clock.
        if (_recalledAt != lruClock.Now)
        {
            _recalledAt = lruClock.Now;
            budget.RecallLeases();
        }

        // The room is held while it gathers, or small writes would take it as fast as it comes free.
        long wantedBytes = bytes + PagePool.PageBytes;
        long heldBytes = 0;
        while (heldBytes < wantedBytes)
        {
            if (budget.TryReserve(PagePool.PageBytes))
            {
                heldBytes += PagePool.PageBytes;
                continue;
            }

            if (victims.IsEmpty)
                victims = ChooseVictims(buffer);
            if (victims.IsEmpty)
                break;

            shards[KeyHasher.ShardOf(victims[0].Position)].Evict(victims[0]);
            victims = victims[1..];
        }

        budget.Release(heldBytes);
        if (heldBytes >= wantedBytes)
            return true;

        budget.RecallLeases();
        return false;
    }

    /// <summary>Moves the oldest to the front, in order.</summary>
    private static Span<Candidate> Oldest(Span<Candidate> sample, int count)
    {
        for (int rank = 0; rank < count; rank++)
        {
            int oldest = rank;
            for (int index = rank + 1; index < sample.Length; index++)
            {
                if (sample[index].Age > sample[oldest].Age)
                    oldest = index;
            }

            (sample[rank], sample[oldest]) = (sample[oldest], sample[rank]);
        }

        return sample[..count];
    }

    // One shard fills the sample, unless the values are so large that each has only a few.
    private Span<Candidate> ChooseVictims(Span<Candidate> buffer)
    {
        const ulong WithinShard = (1UL << KeyHasher.ShardShift) - 1;
        ulong position = (ulong)Random.Shared.NextInt64() & WithinShard;
        int first = Random.Shared.Next(shards.Length);
        int count = 0;
        for (int step = 0; step < shards.Length && count < buffer.Length; step++)
        {
            int shard = (first + step) % shards.Length;
            count += shards[shard].Sample(((ulong)shard << KeyHasher.ShardShift) | position, buffer[count..]);
        }

        return Oldest(buffer[..count], (count + CandidatesPerVictim - 1) / CandidatesPerVictim);
    }
}
