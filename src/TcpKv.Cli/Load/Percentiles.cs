using HdrHistogram;

namespace TcpKv.Cli.Load;

/// <summary>The latencies that reports show, in microseconds. Each is null if nothing was timed.</summary>
internal sealed record Percentiles(double? P50, double? P90, double? P99, double? P999, double? Max)
{
    public static Percentiles Of(HistogramBase nanoseconds) => new(
        Microseconds(nanoseconds, 50),
        Microseconds(nanoseconds, 90),
        Microseconds(nanoseconds, 99),
        Microseconds(nanoseconds, 99.9),
        Microseconds(nanoseconds, 100));

    public static double? Microseconds(HistogramBase nanoseconds, double percentile) =>
        nanoseconds.TotalCount == 0 ? null : nanoseconds.GetValueAtPercentile(percentile) / 1000.0;

    public override string ToString() => P50 is null
        ? "nothing was timed"
        : $"p50 {Show(P50)}, p90 {Show(P90)}, p99 {Show(P99)}, p99.9 {Show(P999)}, max {Show(Max)}";

    private static string Show(double? microseconds) => microseconds switch
    {
        >= 1e6 => $"{microseconds / 1e6:N2} s",
        >= 1e3 => $"{microseconds / 1e3:N2} ms",
        _ => $"{microseconds:N0} µs",
    };
}
