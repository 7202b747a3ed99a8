using System.Diagnostics;

namespace TcpKv.Storage.Store;

/// <summary>
/// The bound on the store's memory. Each core leases room in large blocks and reserves from its own lease, so that writers
/// share no counter. The leases never add up to more than the limit. Any thread may call any method.
/// </summary>
/// <remarks>Callers reserve room before they take a page from <see cref="Pages"/>, and return the page before they release the room.</remarks>
internal sealed class MemoryBudget
{
    private const int LeaseBytes = 256 << 10;
    private const int StripeLength = 128 / sizeof(long);

    // What is left of each core's lease, spaced so that no two share a cache line. The first stripe is unused, because
    // every core reads the array's length, which lies beside it.
    private readonly long[] _leases;
    private readonly int _stripeCount;
    private readonly bool _recallsBeforeRefusing;

    // Held while room moves between the leases and _unleasedBytes.
    private SequenceLock _lock;
    private long _unleasedBytes;
    private long _detachedBytes;

    /// <param name="limitBytes">The most that can be reserved.</param>
    /// <param name="slackBytes">The most that callers hold beyond what they have reserved, in pages that are partly filled.</param>
    /// <param name="stripeCount">How many leases the cores share: a power of two.</param>
    /// <param name="recallsBeforeRefusing">
    /// False for a store that evicts, where being full is the usual state. Its owner calls <see cref="RecallLeases"/>.
    /// </param>
    public MemoryBudget(long limitBytes, long slackBytes, int stripeCount, bool recallsBeforeRefusing)
    {
        Debug.Assert(int.IsPow2(stripeCount), "A core's stripe is found with a mask.");
        LimitBytes = _unleasedBytes = limitBytes;
        Pages = new PagePool(limitBytes, slackBytes, stripeCount);
        _leases = new long[(1 + stripeCount) * StripeLength];
        _stripeCount = stripeCount;
        _recallsBeforeRefusing = recallsBeforeRefusing;
    }

    public PagePool Pages { get; }

    public long LimitBytes { get; }

    public long ReservedBytes
    {
        get
        {
            using SequenceLock.Scope held = _lock.EnterScope();
            return Math.Max(0, LimitBytes - _unleasedBytes - SumOfLeases());
        }
    }

    /// <summary>What is still in use, but no longer counts against the limit. See <see cref="Detach"/>.</summary>
    public long DetachedBytes => Volatile.Read(ref _detachedBytes);

    private ref long OwnLease => ref _leases[(1 + (Thread.GetCurrentProcessorId() & (_stripeCount - 1))) * StripeLength];

    /// <summary>Reserves <paramref name="bytes"/>, unless that would pass the limit.</summary>
    public bool TryReserve(long bytes)
    {
        Debug.Assert(bytes > 0, "A reservation takes room.");
        ref long lease = ref OwnLease;
        long left;
        while ((left = Volatile.Read(ref lease)) >= bytes)
        {
            if (Interlocked.CompareExchange(ref lease, left - bytes, left) == left)
                return true;
        }

        // A full store refuses all the time, so a refusal must not write to shared memory or take the lock.
        long version = _lock.BeginRead();
        long freeBytes = Volatile.Read(ref _unleasedBytes) + (_recallsBeforeRefusing ? SumOfLeases() : left);
        return (freeBytes >= bytes || !_lock.IsUnchanged(version)) && TryReserveAndDetach(bytes, detachedBytes: 0);
    }

    /// <summary>Detaches some bytes and reserves others, which may use the detached room. It does both or neither.</summary>
    public bool TryReserveAndDetach(long bytes, long detachedBytes)
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        ref long lease = ref OwnLease;
        _unleasedBytes += Interlocked.Exchange(ref lease, 0);
        if (_recallsBeforeRefusing && _unleasedBytes + detachedBytes < bytes)
            RecallLeasesLocked();

        long spareBytes = _unleasedBytes + detachedBytes - bytes;
        if (spareBytes < 0)
            return false;

        // The leases shrink as the room runs out, or the cores would keep recalling the last one from each other.
        long leasedBytes = Math.Min(LeaseBytes, spareBytes / _stripeCount);
        long unleasedBytes = spareBytes - leasedBytes;
        if (!Pages.TryEnsureCapacity(LimitBytes - unleasedBytes + DetachedBytes + detachedBytes))
            return false;

        _unleasedBytes = unleasedBytes;
        Interlocked.Add(ref _detachedBytes, detachedBytes);
        Interlocked.Add(ref lease, leasedBytes);
        return true;
    }

    public void Release(long bytes)
    {
        Debug.Assert(bytes >= 0, "A release gives room.");
        ref long lease = ref OwnLease;
        if (Interlocked.Add(ref lease, bytes) <= 2 * LeaseBytes)
            return;

        using SequenceLock.Scope held = _lock.EnterScope();
        long leftBytes = Interlocked.Exchange(ref lease, 0);
        long keptBytes = Math.Min(leftBytes, LeaseBytes);
        Interlocked.Add(ref lease, keptBytes);
        Unlease(leftBytes - keptBytes);
    }

    /// <summary>
    /// Releases the room of pages that can't be returned yet. Whoever holds those pages must bound their number, and end with <see cref="ReleaseDetached"/>.
    /// </summary>
    public void Detach(long bytes)
    {
        // The room doesn't go to a lease, because it may be used again only once other pages have been mapped for it.
        using SequenceLock.Scope held = _lock.EnterScope();
        Interlocked.Add(ref _detachedBytes, bytes);
        Unlease(bytes);
    }

    public void ReleaseDetached(long bytes)
    {
        long leftBytes = Interlocked.Add(ref _detachedBytes, -bytes);
        Debug.Assert(leftBytes >= 0, "More was released than was detached.");
    }

    /// <summary>Takes back what every core has left, so that any of them can use it.</summary>
    public void RecallLeases()
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        RecallLeasesLocked();
    }

    private void RecallLeasesLocked()
    {
        for (int index = StripeLength; index < _leases.Length; index += StripeLength)
            Unlease(Interlocked.Exchange(ref _leases[index], 0));
    }

    private void Unlease(long bytes)
    {
        _unleasedBytes += bytes;
        Debug.Assert(bytes >= 0 && _unleasedBytes <= LimitBytes, "More was released than was reserved.");
    }

    private long SumOfLeases()
    {
        long sum = 0;
        for (int index = StripeLength; index < _leases.Length; index += StripeLength)
            sum += Volatile.Read(ref _leases[index]);
        return sum;
    }
}
