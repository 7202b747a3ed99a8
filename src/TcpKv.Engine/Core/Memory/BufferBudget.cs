namespace TcpKv.Engine.Core;

/// <summary>
/// Counts all connections' buffers against <see cref="TcpServerOptions.MaxBufferMb"/>. Up to half of it, anyone may take
/// what they like. Past that memory is short, and the other half is dealt out by the <see cref="TransferQueue"/>, so that
/// it goes to a few transfers that finish and not to many that can't. Any thread may call it.
/// </summary>
internal sealed class BufferBudget
{
    /// <summary>What a connection may read, and keep, without a turn.</summary>
    public const int SmallBytes = 4 * 1024;

    private const int DefaultShareOfMemory = 8;
    private const long LargestPool = 32 << 20;
    private const int CalmSweepsToRelax = 8;

    private long _used;
    private long _peak;
    private int _isShort;
    private int _calmSweeps;

    public BufferBudget(int? maxBufferMb, long availableBytes)
    {
        long share = availableBytes / DefaultShareOfMemory;
        Limit = maxBufferMb is { } megabytes ? (long)megabytes << 20 : share;
        Ceiling = Limit + share;
        Transfers = new TransferQueue(this);
        SharedPool = new SharedBufferPool(PoolBytes(pools: 1));
    }

    public long Limit { get; }

    /// <summary>
    /// Some growth can't wait for a turn: the start of each request, a large reply to a small one, a push.
    /// Past this it costs the connection.
    /// </summary>
    public long Ceiling { get; }

    /// <summary>Each shared thread may be a few kilobytes behind with its bookings.</summary>
    public long Used => Volatile.Read(ref _used);

    public bool IsShort => Volatile.Read(ref _isShort) != 0;

    public TransferQueue Transfers { get; }

    public SharedBufferPool SharedPool { get; }

    /// <summary>Gives every connection a turn, in which it finds that memory is short.</summary>
    public Action? NudgeConnections { get; set; }

    /// <summary>How much each of this many pools may keep for reuse.</summary>
    public long PoolBytes(int pools) => Math.Min(LargestPool, (Ceiling - Limit) / 2 / pools);

    public void Book(long change)
    {
        long used = Interlocked.Add(ref _used, change);
        if (change <= 0) return;

        // A lost race here only lowers a figure that decides when to collect garbage.
        if (used > _peak) _peak = used;
        if (used >= Limit / 2 && !IsShort && Interlocked.Exchange(ref _isShort, 1) == 0) NudgeConnections?.Invoke();
    }

    /// <summary>The most that was used since the last call.</summary>
    public long TakePeak() => Interlocked.Exchange(ref _peak, Used);

    /// <summary>One thread calls this a few times a second.</summary>
    public void Sweep()
    {
        if (!IsShort) return;

        Transfers.Sweep();
        // Each change of state costs every connection a turn, so it mustn't flutter.
        _calmSweeps = Used < Limit / 2 && Transfers.Waiting == 0 ? _calmSweeps + 1 : 0;
        if (_calmSweeps >= CalmSweepsToRelax) Volatile.Write(ref _isShort, 0);
    }
}
