using System.Numerics;

namespace TcpKv.Engine.Core;

/// <summary>
/// Counts all connections' buffers against <see cref="TcpServerOptions.MaxBufferMb"/>. From half of it memory is short, and
/// a large frame needs a permit. At the limit a large reply needs one too, and stalled holders are closed.
/// Any thread may call it.
/// </summary>
internal sealed class BufferBudget
{
    /// <summary>What a connection may read, and keep, without a permit.</summary>
    public const int SmallBytes = 4 * 1024;

    private const int DefaultShareOfMemory = 8;
    private const long LargestPool = 32 << 20;
    private const long LargestBatch = 1 << 20;
    private const int CalmSweepsToRelax = 8;

    // Two cache lines apart, since processors fetch them in pairs.
    private const int StripeStride = 128 / sizeof(long);

    private readonly int _stripeCount = (int)BitOperations.RoundUpToPowerOf2((uint)Environment.ProcessorCount);
    private readonly long[] _stripes;
    private readonly long _batchBytes;
    private readonly HashSet<BufferHolder> _holders = [];
    private long _used;
    private long _peak;
    private int _isShort;
    private int _calmSweeps;

    public BufferBudget(TcpServerOptions options, long availableBytes)
    {
        AvailableBytes = availableBytes;
        EvictsOnlyAtCeiling = options is { IsTransport: true, MaxBufferMb: null };
        Limit = options.MaxBufferMb is { } megabytes ? (long)megabytes << 20 : availableBytes / DefaultShareOfMemory;
        _stripes = new long[(_stripeCount + 1) * StripeStride];
        _batchBytes = Math.Min(LargestBatch, Limit / 8 / _stripeCount);
        InputPermits = new PermitQueue(this);
        OutputPermits = new PermitQueue(this);
        SharedPool = new SharedBufferPool(PoolBytes(pools: 1));
    }

    /// <summary>All that the runtime may use.</summary>
    public long AvailableBytes { get; }

    public long Limit { get; }

    /// <summary>
    /// The last resort, for growth that can't wait: a large reply that was written without asking, or a push.
    /// Past this it costs the connection, before it costs the process.
    /// </summary>
    public long Ceiling => Limit + AvailableBytes / 2;

    /// <summary>Whether stalled peers stay until the ceiling, as they would on Kestrel's sockets, and not only until the limit.</summary>
    public bool EvictsOnlyAtCeiling { get; }

    /// <summary>Right to within an eighth of the limit, and cheap to read.</summary>
    public long Used => Volatile.Read(ref _used);

    public long ExactlyUsed => Used + _stripes.Sum();

    public bool IsShort => Volatile.Read(ref _isShort) != 0;

    public bool IsFull => IsShort && Used >= Limit;

    public PermitQueue InputPermits { get; }

    /// <summary>A queue of its own, so that readers which are slow to take their replies hold up no request.</summary>
    public PermitQueue OutputPermits { get; }

    public int Waiting => InputPermits.Waiting + OutputPermits.Waiting;

    /// <summary>Two seconds. A stall is counted in checks, not in time, so that a pause of the server isn't held against the peer.</summary>
    public int ChecksUntilSenderStalls { get; set; } = 10;

    /// <summary>
    /// Eight seconds. A peer's kernel takes more only once its application has read a good part of the receive buffer,
    /// about 64 to 128 KiB, so a slow reader is silent for seconds on end.
    /// </summary>
    public int ChecksUntilReaderStalls { get; set; } = 40;

    public SharedBufferPool SharedPool { get; }

    /// <summary>Schedules every connection, so that it finds that memory is short.</summary>
    public Action? ScheduleAllConnections { get; set; }

    /// <summary>How much each of this many pools may keep for reuse.</summary>
    public long PoolBytes(int pools) => Math.Min(LargestPool, AvailableBytes / 16 / pools);

    /// <summary>Counts memory that is taken or, if negative, given back. It adds up per processor before the others hear of it.</summary>
    public void Add(long bytes)
    {
        ref long stripe = ref _stripes[((Thread.GetCurrentProcessorId() & (_stripeCount - 1)) + 1) * StripeStride];
        if (Math.Abs(Interlocked.Add(ref stripe, bytes)) > _batchBytes) Publish(Interlocked.Exchange(ref stripe, 0));
    }

    /// <summary>The most that was used since the last call.</summary>
    public long TakePeak() => Interlocked.Exchange(ref _peak, Used);

    public void Register(BufferHolder holder)
    {
        lock (_holders) _holders.Add(holder);
    }

    public void Unregister(BufferHolder holder)
    {
        lock (_holders) _holders.Remove(holder);
    }

    public void BalancePermits()
    {
        InputPermits.Balance();
        OutputPermits.Balance();
    }

    /// <summary>One thread calls this four times a second.</summary>
    public void Sweep()
    {
        if (!IsShort) return;

        InputPermits.Sweep();
        OutputPermits.Sweep();

        // Connections that wait for a permit get room for it, or a crowd of stalled peers would be cleared one at a time.
        long roomForWaiting = Math.Max(Limit / 2, Limit - Waiting * PermitQueue.BytesPerPermit);
        if (EvictsOnlyAtCeiling ? Used >= Ceiling : IsFull) EvictStalled(downTo: EvictsOnlyAtCeiling ? Ceiling : roomForWaiting);

        // Each change of state costs every connection a run, so it mustn't flutter.
        _calmSweeps = Used < Limit / 2 && Waiting == 0 ? _calmSweeps + 1 : 0;
        if (_calmSweeps >= CalmSweepsToRelax) Volatile.Write(ref _isShort, 0);
    }

    private void Publish(long change)
    {
        long used = Interlocked.Add(ref _used, change);
        if (change <= 0) return;

        // A lost race here only lowers a figure that decides when to collect garbage.
        if (used > _peak) _peak = used;
        if (used >= Limit / 2 && !IsShort && Interlocked.Exchange(ref _isShort, 1) == 0) ScheduleAllConnections?.Invoke();
    }

    private void EvictStalled(long downTo)
    {
        BufferHolder[] stalled;
        lock (_holders) stalled = [.. _holders.Where(holder => holder.IsStalled)];

        long used = Used;
        foreach (BufferHolder holder in stalled.OrderByDescending(holder => holder.HeldBytes))
        {
            if (used < downTo) return;

            used -= holder.HeldBytes;
            holder.Evict();
        }
    }
}
