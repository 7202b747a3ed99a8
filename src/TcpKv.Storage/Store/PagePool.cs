using System.Diagnostics;
using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// Equal pages outside the GC heap, which serve any purpose in any shard. Each core takes and returns them through a
/// <see cref="PageCache"/> of its own. Any thread may call any method.
/// </summary>
/// <remarks>
/// <see cref="MemoryBudget"/> maps enough pages for all the room that it lets callers reserve, so <see cref="Take"/> can't fail.
/// Pages stay mapped for as long as the pool is reachable, which lets a lock-free reader read one that was
/// just freed. That is why a finalizer releases them, and not a Dispose that could race with a reader.
/// </remarks>
/// <param name="limitBytes">The budget's limit.</param>
/// <param name="slackBytes">The most that callers hold beyond what they have reserved, in pages that are partly filled.</param>
/// <param name="stripeCount">How many caches the cores share: a power of two.</param>
internal sealed unsafe class PagePool(long limitBytes, long slackBytes, int stripeCount)
{
    public const int PageBytes = 8192;

    private const int MinRegionBytes = 1 << 20;
    private const int MaxRegionBytes = 32 << 20;
    private const int PagesPerRelease = 16;

    private readonly PageCache[] _caches = [.. Enumerable.Range(0, stripeCount).Select(_ => new PageCache())];
    private readonly Lock _lock = new();
    private readonly List<(nint Start, int Bytes)> _regions = [];
    private readonly Stack<nint> _released = [];
    private long _capacityBytes;
    private long _mappedBytes;
    private long _residentBytes;
    private byte* _firstFree;
    private long _freeCount;
    private long _fewestFree;
    private long _idleCount;
    private int _freshRegion;
    private int _freshOffset;

    ~PagePool()
    {
        foreach ((nint start, _) in _regions)
            NativeMemory.AlignedFree((void*)start);
    }

    /// <summary>The bytes of every page that was ever handed to a core, less those that went back to the system.</summary>
    public long ResidentBytes => Volatile.Read(ref _residentBytes);

    private PageCache OwnCache => _caches[Thread.GetCurrentProcessorId() & (_caches.Length - 1)];

    private bool MayGrow => _residentBytes + PageBytes <= _capacityBytes;

    /// <summary>The link from a page to the next in a list: its first word.</summary>
    public static ref byte* NextOf(byte* page)
    {
        Debug.Assert(IsPage(page), "Only a page has a link.");
        return ref *(byte**)page;
    }

    public static bool IsPage(byte* address) => address != null && (nuint)address % PageBytes == 0;

    /// <summary>Maps enough pages for reservations of this many bytes in all. It doesn't touch them.</summary>
    public bool TryEnsureCapacity(long bytes)
    {
        bytes += slackBytes;
        if (bytes <= Volatile.Read(ref _capacityBytes))
            return true;

        lock (_lock)
        {
            try
            {
                while (_mappedBytes < bytes)
                    MapRegion();
            }
            catch (OutOfMemoryException)
            {
                // The limit is above what the system will give. To the client that is a full store like any other.
                return false;
            }

            Volatile.Write(ref _capacityBytes, Math.Max(_capacityBytes, bytes));
            return true;
        }
    }

    /// <summary>Takes a page, aligned to its size, with arbitrary content.</summary>
    public byte* Take()
    {
        PageCache cache = OwnCache;
        byte* page = cache.Pop();
        while (page == null)
            page = TakeAndRefill(cache);

        Debug.Assert(IsPage(page), "A free page's link was overwritten.");
        return page;
    }

    public void Return(byte* page) => Return(page, page, count: 1);

    /// <summary>Returns a list of pages linked through <see cref="NextOf"/>. A long one takes constant time.</summary>
    public void Return(byte* first, byte* last, long count)
    {
        Debug.Assert(IsPage(first) && IsPage(last) && count > 0, "Only whole pages come back.");
        PageCache cache = OwnCache;
        if (cache.TryPush(first, count))
            return;

        lock (_lock)
        {
            AddFree(first, last, count);
            Drain(cache, keep: PageCache.BatchPages);
        }
    }

    /// <summary>Notes how many pages have stayed free ever since the last call, for <see cref="ReleaseIdlePages"/>.</summary>
    public void FindIdlePages()
    {
        lock (_lock)
        {
            _idleCount = SystemMemory.CanReleasePages ? _fewestFree : 0;
            _fewestFree = _freeCount;
        }
    }

    /// <summary>Hands a few idle pages back to the system, and returns whether more are left.</summary>
    public bool ReleaseIdlePages()
    {
        lock (_lock)
        {
            for (int step = 0; step < PagesPerRelease; step++)
            {
                if (_idleCount == 0 || _firstFree == null)
                    return false;

                byte* page = TakeFree();
                if (!SystemMemory.TryRelease(page))
                {
                    AddFree(page, page, count: 1);
                    return false;
                }

                _released.Push((nint)page);
                _residentBytes -= PageBytes;
                _idleCount--;
            }

            return true;
        }
    }

    /// <summary>Null only if the free pages moved between other cores' caches during the search.</summary>
    private byte* TakeAndRefill(PageCache cache)
    {
        lock (_lock)
        {
            // What the caches hold counts against the bound too.
            if (_firstFree == null && !MayGrow)
            {
                foreach (PageCache other in _caches)
                    Drain(other, keep: 0);
            }

            // Used pages go first: they are resident already.
            bool grows = _firstFree == null;
            byte* page = null;
            for (int count = 0; count < PageCache.BatchPages && (grows ? MayGrow : _firstFree != null); count++)
            {
                if (page != null && !cache.TryPush(page, count: 1))
                    break;

                page = grows ? TakeUnused() : TakeFree();
            }

            return page;
        }
    }

    private void Drain(PageCache cache, int keep)
    {
        for (byte* page; (page = cache.Pop(keep)) != null;)
            AddFree(page, page, count: 1);
    }

    private void AddFree(byte* first, byte* last, long count)
    {
        NextOf(last) = _firstFree;
        _firstFree = first;
        _freeCount += count;
        Debug.Assert(_freeCount * PageBytes <= _residentBytes, "More pages came back than were taken.");
    }

    private byte* TakeFree()
    {
        byte* page = _firstFree;
        _firstFree = NextOf(page);
        _freeCount--;
        _fewestFree = Math.Min(_fewestFree, _freeCount);
        Debug.Assert((_freeCount == 0) == (_firstFree == null), "The free list is not as long as its count.");
        return page;
    }

    private byte* TakeUnused()
    {
        _residentBytes += PageBytes;
        Debug.Assert(_residentBytes <= _mappedBytes, "Every reserved page is mapped.");
        if (_released.TryPop(out nint released))
            return (byte*)released;

        if (_freshOffset == _regions[_freshRegion].Bytes)
            (_freshRegion, _freshOffset) = (_freshRegion + 1, 0);

        byte* page = (byte*)_regions[_freshRegion].Start + _freshOffset;
        _freshOffset += PageBytes;
        return page;
    }

    private void MapRegion()
    {
        // No huge pages are asked for. Prefetching already hides their gain, and in a virtual machine the first touch
        // of one can stall a loop for many milliseconds.
        int bytes = (int)Math.Clamp(limitBytes + slackBytes - _mappedBytes, MinRegionBytes, MaxRegionBytes) / PageBytes * PageBytes;
        void* start = NativeMemory.AlignedAlloc((nuint)bytes, PageBytes);
        Trace.Assert((ulong)start + (ulong)bytes <= Slot.AddressLimit, "The store needs addresses of at most 48 bits.");

        _regions.Add(((nint)start, bytes));
        _mappedBytes += bytes;
    }
}
