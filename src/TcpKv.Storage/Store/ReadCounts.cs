namespace TcpKv.Storage.Store;

/// <summary>A batch's hits and misses. Its handler counts them, so that a read needs no atomic operation of its own.</summary>
internal struct ReadCounts
{
    private int _hits;
    private int _misses;

    public void Note(bool isHit)
    {
        if (isHit)
            _hits++;
        else
            _misses++;
    }

    /// <summary>Adds the counts to the store's, and starts again.</summary>
    public void MoveTo(StoreCounters counters)
    {
        counters.Add(StoreEvent.Hit, _hits);
        counters.Add(StoreEvent.Miss, _misses);
        this = default;
    }
}
