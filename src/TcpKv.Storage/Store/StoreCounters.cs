using System.Numerics;

namespace TcpKv.Storage.Store;

internal enum StoreEvent
{
    Hit,
    Miss,
    Expired,
    Evicted,
    Refused,
}

/// <summary>How often each <see cref="StoreEvent"/> has happened. Each core counts on cache lines of its own.</summary>
internal sealed class StoreCounters
{
    private const int StripeLength = 128 / sizeof(long);

    // The first stripe stays empty: the array's length is beside it, and every core reads that.
    private readonly long[] _counts = new long[(1 + StripeCount) * StripeLength];

    public static int StripeCount { get; } = (int)BitOperations.RoundUpToPowerOf2((uint)Environment.ProcessorCount);

    public void Add(StoreEvent kind, int count = 1)
    {
        if (count == 0)
            return;

        int stripe = 1 + (Thread.GetCurrentProcessorId() & (StripeCount - 1));
        Interlocked.Add(ref _counts[(stripe * StripeLength) + (int)kind], count);
    }

    public long Total(StoreEvent kind)
    {
        long total = 0;
        for (int index = (int)kind; index < _counts.Length; index += StripeLength)
            total += Volatile.Read(ref _counts[index]);
        return total;
    }
}
