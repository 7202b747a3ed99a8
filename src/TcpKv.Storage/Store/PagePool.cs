using System.Diagnostics;
using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// The store's memory: a budget in bytes, and equal pages outside the GC heap that serve any purpose in any shard.
/// </summary>
/// <remarks>
/// Callers charge before they take a page and return it before they refund, so <see cref="Take"/> can't fail.
/// Pages stay mapped for as long as the pool is reachable, which lets a lock-free reader look at one that was
/// just freed. That is why a finalizer releases them, and not a Dispose that could race with a reader.
/// </remarks>
internal sealed unsafe class PagePool
{
    public const int PageBytes = 8192;

    private const int MinRegionBytes = 1 << 20;
    private const int MaxRegionBytes = 32 << 20;
    private const int PagesPerRelease = 16;

    private readonly Lock _lock = new();
    private readonly List<(nint Start, int Bytes)> _regions = [];
    private readonly Stack<nint> _released = [];
    private readonly long _slackBytes;
    private long _chargedBytes;
    private long _detachedBytes;
    private long _mappedBytes;
    private byte* _firstFree;
    private long _freeCount;
    private long _fewestFree;
    private long _idleCount;
    private int _freshRegion;
    private int _freshOffset;

    /// <param name="budgetBytes">The most that can be charged.</param>
    /// <param name="slackBytes">The most that callers hold beyond their charges, in pages that are partly filled.</param>
    public PagePool(long budgetBytes, long slackBytes)
    {
        BudgetBytes = budgetBytes;
        _slackBytes = slackBytes;
    }

    ~PagePool()
    {
        foreach ((nint start, _) in _regions)
            NativeMemory.AlignedFree((void*)start);
    }

    public long BudgetBytes { get; }

    public long ChargedBytes => Volatile.Read(ref _chargedBytes);

    /// <summary>What is still in use, but no longer counts against the budget. See <see cref="Detach"/>.</summary>
    public long DetachedBytes => Volatile.Read(ref _detachedBytes);

    /// <summary>The bytes of every page that was ever handed out, less those that went back to the system.</summary>
    public long ResidentBytes
    {
        get
        {
            lock (_lock)
            {
                long touchedBytes = _regions.Take(_freshRegion).Sum(region => (long)region.Bytes) + _freshOffset;
                return touchedBytes - ((long)_released.Count * PageBytes);
            }
        }
    }

    /// <summary>The link from a page to the next in a list: its first word.</summary>
    public static ref byte* NextOf(byte* page) => ref *(byte**)page;

    /// <summary>Charges <paramref name="bytes"/>, unless that would break the budget.</summary>
    /// <param name="bytes">What the caller is about to use.</param>
    /// <param name="replacedBytes">What it is about to give up in exchange. An exchange that doesn't grow is always allowed.</param>
    public bool TryCharge(long bytes, long replacedBytes = 0)
    {
        long before;
        do
        {
            before = ChargedBytes;
            if (bytes > replacedBytes && before + bytes - replacedBytes > BudgetBytes)
                return false;
        }
        while (Interlocked.CompareExchange(ref _chargedBytes, before + bytes, before) != before);

        // The detached bytes are read after the charge, so that none can be missed on their way from one count to the other.
        long neededBytes = before + bytes + DetachedBytes + _slackBytes;
        if (neededBytes <= Volatile.Read(ref _mappedBytes) || TryMap(neededBytes))
            return true;

        Refund(bytes);
        return false;
    }

    public void Refund(long bytes) => Interlocked.Add(ref _chargedBytes, -bytes);

    /// <summary>Refunds pages that can't be returned yet. Whoever holds them must bound them, and end with <see cref="RefundDetached"/>.</summary>
    public void Detach(long bytes)
    {
        Interlocked.Add(ref _detachedBytes, bytes);
        Refund(bytes);
    }

    public void RefundDetached(long bytes) => Interlocked.Add(ref _detachedBytes, -bytes);

    /// <summary>Takes a page, aligned to its size, with arbitrary content. Used pages go first: they are resident already.</summary>
    public byte* Take()
    {
        lock (_lock)
        {
            if (_firstFree != null)
                return TakeFree();
            if (_released.TryPop(out nint released))
                return (byte*)released;

            if (_freshOffset == _regions[_freshRegion].Bytes)
                (_freshRegion, _freshOffset) = (_freshRegion + 1, 0);

            byte* page = (byte*)_regions[_freshRegion].Start + _freshOffset;
            _freshOffset += PageBytes;
            return page;
        }
    }

    public void Return(byte* page) => Return(page, page, count: 1);

    /// <summary>Returns a list of pages linked through <see cref="NextOf"/>, in constant time.</summary>
    public void Return(byte* first, byte* last, long count)
    {
        lock (_lock)
        {
            NextOf(last) = _firstFree;
            _firstFree = first;
            _freeCount += count;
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
        // Under the lock, because a page on its way between the lists could make Take fail.
        lock (_lock)
        {
            for (int step = 0; step < PagesPerRelease; step++)
            {
                if (_idleCount == 0 || _firstFree == null)
                    return false;

                byte* page = TakeFree();
                if (!SystemMemory.TryRelease(page))
                {
                    Return(page);
                    return false;
                }

                _released.Push((nint)page);
                _idleCount--;
            }

            return true;
        }
    }

    private byte* TakeFree()
    {
        byte* page = _firstFree;
        _firstFree = NextOf(page);
        _freeCount--;
        _fewestFree = Math.Min(_fewestFree, _freeCount);
        return page;
    }

    private bool TryMap(long neededBytes)
    {
        lock (_lock)
        {
            try
            {
                while (_mappedBytes < neededBytes)
                    MapRegion();
                return true;
            }
            catch (OutOfMemoryException)
            {
                // The limit is above what the system will give. To the client that is a full store like any other.
                return false;
            }
        }
    }

    private void MapRegion()
    {
        // No huge pages are asked for. Prefetching already hides their gain, and in a virtual machine the first touch
        // of one can stall a loop for many milliseconds.
        int bytes = (int)Math.Clamp(BudgetBytes + _slackBytes - _mappedBytes, MinRegionBytes, MaxRegionBytes) / PageBytes * PageBytes;
        void* start = NativeMemory.AlignedAlloc((nuint)bytes, PageBytes);
        Trace.Assert((ulong)start + (ulong)bytes <= Slot.AddressLimit, "The store needs addresses of at most 48 bits.");

        _regions.Add(((nint)start, bytes));
        Volatile.Write(ref _mappedBytes, _mappedBytes + bytes);
    }
}
