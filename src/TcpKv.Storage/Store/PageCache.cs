namespace TcpKv.Storage.Store;

/// <summary>The free pages that one core keeps at hand. Any thread may call any method, but others rarely do.</summary>
internal sealed unsafe class PageCache
{
    /// <summary>How many pages come from the shared list at once. A cache holds up to twice as many.</summary>
    public const int BatchPages = 32;

    // The list isn't linked through the pages, because writing a link would make an unused page resident.
    private readonly Stack<nint> _pages = new(2 * BatchPages);
    private SequenceLock _lock;

    /// <summary>Returns null unless the cache holds more than <paramref name="keep"/> pages.</summary>
    public byte* Pop(int keep = 0)
    {
        long version = _lock.Enter();
        byte* page = _pages.Count > keep ? (byte*)_pages.Pop() : null;
        _lock.Exit(version);
        return page;
    }

    /// <summary>Takes all of a list that is linked through <see cref="PagePool.NextOf"/>, or none of it.</summary>
    public bool TryPush(byte* first, long count)
    {
        long version = _lock.Enter();
        bool hasRoom = _pages.Count + count <= 2 * BatchPages;
        for (byte* page = first; hasRoom; page = PagePool.NextOf(page))
        {
            _pages.Push((nint)page);
            if (--count == 0)
                break;
        }

        _lock.Exit(version);
        return hasRoom;
    }
}
