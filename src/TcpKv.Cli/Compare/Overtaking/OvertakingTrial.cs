using HdrHistogram;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using TcpKv.Client;

namespace TcpKv.Cli.Compare;

/// <summary>Times small reads on a connection that also carries large values, with the client that applications use.</summary>
internal sealed class OvertakingTrial(int largeReads, int largeWrites) : Trial
{
    public static readonly Metric LargeP50 = new("largeP50Microseconds", "p50 latency of a large value", "µs", Better.Lower, "Large p50");
    public static readonly Metric LargeRate = new("largeMegabytesPerSecond", "throughput of large values", "MB/s", Better.Higher, "Large rate");

    private const string SmallKey = "overtaking:small";
    private const string LargeKey = "overtaking:large";
    private const int SmallBytes = 32;
    private const int LargeBytes = 1 << 20;

    private static readonly KeyValueClientOptions Options = new() { Timeout = TimeSpan.FromSeconds(30) };

    public override string Description =>
        $"One CoTCP connection carries one read of {SmallBytes} bytes at a time, beside {largeReads} reads and {largeWrites} writes of 1 MiB at a time. "
        + "Rate and latency are the small reads'.";

    public override LoadProtocol Protocol => LoadProtocol.CoTcp;

    public override int Connections => 1;

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        using var client = new CoTcpClient($"{slice.Server.EndPoint}", Options);
        try
        {
            return await MeasureAsync(client, slice.Duration, cancellation);
        }
        catch (TcpKvException error)
        {
            throw new ContenderException(error.Message);
        }
    }

    private static async Task<HistogramBase> RepeatAsync(int callers, long until, Func<Task> call)
    {
        var nanoseconds = new LongConcurrentHistogram(1, 60 * Clock.Second, 3);
        await Task.WhenAll(Enumerable.Range(0, callers).Select(async _ =>
        {
            // At least once, even if a pause has used up a short slice.
            do
            {
                long start = Clock.Now;
                await call();
                nanoseconds.RecordValue(Clock.Now - start);
            }
            while (Clock.Now < until);
        }));
        return nanoseconds;
    }

    private async Task<Reading> MeasureAsync(CoTcpClient client, TimeSpan duration, CancellationToken cancellation)
    {
        byte[] large = new byte[LargeBytes];
        Random.Shared.NextBytes(large);
        byte[] small = large[..SmallBytes];
        await client.SetAsync(SmallKey, small, cancellation);
        await client.SetAsync(LargeKey, large, cancellation);

        long start = Clock.Now;
        long until = start + Clock.FromSeconds(duration.TotalSeconds);
        HistogramBase[] times = await Task.WhenAll(
            RepeatAsync(largeReads, until, () => ReadAsync(LargeKey, large)),
            RepeatAsync(largeWrites, until, () => client.SetAsync(LargeKey, large, cancellation)),
            RepeatAsync(1, until, () => ReadAsync(SmallKey, small)));
        double seconds = Clock.ToSeconds(Clock.Now - start);

        (HistogramBase largeTimes, HistogramBase smallTimes) = (times[0], times[2]);
        largeTimes.Add(times[1]);
        return new Reading
        {
            [Metrics.Rate] = smallTimes.TotalCount / seconds,
            [LargeP50] = Percentiles.Of(largeTimes).P50 ?? double.NaN,
            [LargeRate] = largeTimes.TotalCount == 0 ? double.NaN : largeTimes.TotalCount * (LargeBytes / 1e6) / seconds,
        }.WithLatency(smallTimes);

        async Task ReadAsync(string key, byte[] expected)
        {
            if (await client.GetAsync(key, cancellation) is not { } value || !value.AsSpan().SequenceEqual(expected))
                throw new ContenderException($"It gave a wrong value for '{key}'.");
        }
    }
}
