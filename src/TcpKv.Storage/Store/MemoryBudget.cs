using System.Diagnostics;

namespace TcpKv.Storage.Store;

/// <summary>
/// The bound on the store's memory. Each core leases room in large pieces and charges its own lease, so that writers
/// share no counter. The leases never add up to more than the limit. Any thread may call any method.
/// </summary>
/// <remarks>Callers charge before they take a page from <see cref="Pages"/>, and return it before they refund.</remarks>
internal sealed class MemoryBudget
{
    private const int LeaseBytes = 256 << 10;
    private const int StripeLength = 128 / sizeof(long);

    // What each core has left, a stripe apart. The first stripe stays empty, since the array's length is beside it.
    private readonly long[] _leases;
    private readonly int _stripeCount;
    private readonly bool _recallsBeforeRefusing;

    // Held while room moves between the leases and _unleasedBytes.
    private SequenceLock _lock;
    private long _unleasedBytes;
    private long _detachedBytes;

    /// <param name="limitBytes">The most that can be charged.</param>
    /// <param name="slackBytes">The most that callers hold beyond their charges, in pages that are partly filled.</param>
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

    public long ChargedBytes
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

    /// <summary>Charges <paramref name="bytes"/>, unless that would pass the limit.</summary>
    public bool TryCharge(long bytes)
    {
        Debug.Assert(bytes > 0, "A charge takes room.");
        ref long lease = ref OwnLease;
        long left;
        while ((left = Volatile.Read(ref lease)) >= bytes)
        {
            if (Interlocked.CompareExchange(ref lease, left - bytes, left) == left)
                return true;
        }

        // A full store refuses all the time, so a refusal only reads.
        long version = _lock.BeginRead();
        long freeBytes = Volatile.Read(ref _unleasedBytes) + (_recallsBeforeRefusing ? SumOfLeases() : left);
        return (freeBytes >= bytes || !_lock.IsUnchanged(version)) && TryChargeAndDetach(bytes, detachedBytes: 0);
    }

    /// <summary>Does a <see cref="Detach"/> and a charge, which may use its room, or else neither.</summary>
    public bool TryChargeAndDetach(long bytes, long detachedBytes)
    {
        using SequenceLock.Scope held = _lock.EnterScope();
        ref long lease = ref OwnLease;
        _unleasedBytes += Interlocked.Exchange(ref lease, 0);
        if (_recallsBeforeRefusing && _unleasedBytes + detachedBytes < bytes)
            RecallLeasesLocked();

        long spareBytes = _unleasedBytes + detachedBytes - bytes;
        if (spareBytes < 0)
            return false;

        // The pieces shrink as the room runs out, or the cores would keep recalling the last one from each other.
        long leasedBytes = Math.Min(LeaseBytes, spareBytes / _stripeCount);
        long unleasedBytes = spareBytes - leasedBytes;
        if (!Pages.TryReserve(LimitBytes - unleasedBytes + DetachedBytes + detachedBytes))
            return false;

        _unleasedBytes = unleasedBytes;
        Interlocked.Add(ref _detachedBytes, detachedBytes);
        Interlocked.Add(ref lease, leasedBytes);
        return true;
    }

    public void Refund(long bytes)
    {
        Debug.Assert(bytes >= 0, "A refund gives room.");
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
    /// Refunds pages that can't be returned yet. Whoever holds them must bound them, and end with <see cref="RefundDetached"/>.
    /// </summary>
    public void Detach(long bytes)
    {
        // Not to a lease: the room may be used again only once other pages have been reserved for it.
        using SequenceLock.Scope held = _lock.EnterScope();
        Interlocked.Add(ref _detachedBytes, bytes);
        Unlease(bytes);
    }

    public void RefundDetached(long bytes)
    {
        long leftBytes = Interlocked.Add(ref _detachedBytes, -bytes);
        Debug.Assert(leftBytes >= 0, "More was refunded than was detached.");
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
        Debug.Assert(bytes >= 0 && _unleasedBytes <= LimitBytes, "More was refunded than was charged.");
    }

    private long SumOfLeases()
    {
        long sum = 0;
        for (int index = StripeLength; index < _leases.Length; index += StripeLength)
            sum += Volatile.Read(ref _leases[index]);
        return sum;
    }
}
