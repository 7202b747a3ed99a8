using HdrHistogram;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal static class Latencies
{
    /// <summary>Adds the percentiles that reports show, unless nothing was timed.</summary>
    public static Reading WithLatency(this Reading reading, HistogramBase nanoseconds)
    {
        foreach ((Metric metric, double percentile) in Metrics.Percentiles)
            reading[metric] = Percentiles.Microseconds(nanoseconds, percentile) ?? double.NaN;
        return reading;
    }
}
