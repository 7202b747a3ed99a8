using MathNet.Numerics.Distributions;
using MathNet.Numerics.Statistics;

namespace TcpKv.Cli.Reports;

/// <summary>A median with its 95% confidence interval. A single value has no interval.</summary>
internal readonly record struct Estimate(double Median, double Low, double High, int Count)
{
    public bool HasInterval => Count > 1;

    /// <summary>The interval's longer side, as a share of the median.</summary>
    public double RelativeError => Math.Max(High - Median, Median - Low) / Median;
}

internal enum Outcome
{
    /// <summary>Too few rounds to tell a difference from noise.</summary>
    Unknown,
    Tie,
    Better,
    Worse,
}

/// <summary>How many times better one entry is than another, whichever direction is better for the metric.</summary>
/// <param name="Ratio">The middle of the rounds' ratios, by <see cref="SignedRanks"/> if there are enough.</param>
/// <param name="Outcome">What its interval shows.</param>
/// <param name="HasFactor">False if one side had zero in a round. The ratio then tells who leads, but not by how much.</param>
internal readonly record struct Advantage(Estimate Ratio, Outcome Outcome, bool HasFactor);

internal static class Statistics
{
    /// <summary>
    /// Two processes of one server differ a little for life, by the luck of their memory layout and compilation.
    /// More rounds don't average that out, so a difference counts only if its whole interval is beyond this margin.
    /// </summary>
    public const double TieMargin = 0.02;

    /// <summary>
    /// A background job may cost a little more or less while its own process is loaded, since the two share a heap. More rounds
    /// don't average that out either, so this share of the idle CPU that was taken out widens every ratio's interval.
    /// </summary>
    private const double IdleError = 0.05;

    private const double TailProbability = 0.025;
    private const double LargestRatio = 1e6;

    /// <summary>
    /// The median of the rounds, with two exceptions whose intervals are stretched to hold them. A percentile is that of all the
    /// requests together. Idle CPU is a mean, since a job that runs now and then is in no median.
    /// </summary>
    public static Estimate? Estimate(this Entry entry, Metric metric)
    {
        double[] values = entry.Values(metric.Key);
        if (Estimate(values) is not { } rounds)
            return null;

        double middle = metric.Key == Metrics.IdleCores.Key ? values.Average() : entry.Pooled?.Percentiles.GetValueOrDefault(metric.Key, rounds.Median) ?? rounds.Median;
        return new Estimate(middle, Math.Min(rounds.Low, middle), Math.Max(rounds.High, middle), rounds.Count);
    }

    /// <summary>The CPU that an entry used with no load, as a multiple of what the load added. It is 0 where that wasn't measured.</summary>
    public static double IdleOverLoad(this Entry entry) =>
        entry.Estimate(Metrics.IdleCores)?.Median / entry.Estimate(Metrics.Cores)?.Median is > 0 and double ratio ? Math.Min(ratio, LargestRatio) : 0;

    public static Estimate? Estimate(IEnumerable<double> values)
    {
        double[] sorted = [.. values.Order()];
        if (sorted.Length == 0)
            return null;

        (double low, double high) = sorted.Length == 1 ? (sorted[0], sorted[0]) : RankInterval(sorted) ?? SmallSampleInterval(sorted);
        return new Estimate(sorted.Median(), low, high, sorted.Length);
    }

    /// <summary>Compares two entries round by round, which cancels whatever slowed the whole machine in a round.</summary>
    public static Advantage? Compare(Entry entry, Entry other, Metric metric)
    {
        var pairs = entry.Rounds.Zip(other.Rounds)
            .Where(pair => pair.First.ContainsKey(metric.Key) && pair.Second.ContainsKey(metric.Key))
            .Select(pair => (pair.First[metric.Key], pair.Second[metric.Key]));
        bool isCpu = Array.Exists(Metrics.CpuOfLoad, cpu => cpu.Key == metric.Key);
        return Compare(pairs, metric.Better, isCpu ? IdleError * Math.Max(entry.IdleOverLoad(), other.IdleOverLoad()) : 0);
    }

    /// <param name="pairs">The two sides' figures in each round.</param>
    /// <param name="better">Which direction is an improvement.</param>
    /// <param name="idleError">The share by which taking out idle CPU may have moved every ratio.</param>
    public static Advantage? Compare(IEnumerable<(double Own, double Other)> pairs, Better better, double idleError = 0)
    {
        double[] ratios = [.. pairs.Select(pair => better == Better.Lower ? Ratio(pair.Other, pair.Own) : Ratio(pair.Own, pair.Other))];

        // Signed ranks need noise that is symmetric in logarithms, which a job's bursts are not. The sign test doesn't need that.
        bool usesSignTest = ratios.Length < SignedRanks.LeastValues || idleError > IdleError / 10;
        if ((usesSignTest ? Estimate(ratios) : SignedRanks.Estimate(ratios)) is not { } ratio)
            return null;

        ratio = ratio with { Low = ratio.Low / (1 + idleError), High = ratio.High * (1 + idleError) };
        Outcome outcome = !ratio.HasInterval ? Outcome.Unknown
            : ratio.Low > 1 + TieMargin ? Outcome.Better
            : ratio.High < 1 / (1 + TieMargin) ? Outcome.Worse
            : Outcome.Tie;
        return new Advantage(ratio, outcome, HasFactor: ratios.Min() > 1 / LargestRatio && ratios.Max() < LargestRatio);
    }

    /// <summary>A quotient that stays finite and positive when either side is zero, so that it can be ordered and logged.</summary>
    private static double Ratio(double numerator, double denominator) =>
        numerator == denominator ? 1 : Math.Clamp(numerator / denominator, 1 / LargestRatio, LargestRatio);

    /// <summary>The sign test's interval, which assumes nothing about the noise. It needs six values to reach 95%.</summary>
    private static (double, double)? RankInterval(double[] sorted)
    {
        int rank = 0;
        while (Binomial.CDF(0.5, sorted.Length, rank) <= TailProbability)
            rank++;
        return rank == 0 ? null : (sorted[rank - 1], sorted[^rank]);
    }

    /// <summary>Student's t interval, on logarithms since noise is proportional, and never narrower than the values' range.</summary>
    private static (double, double) SmallSampleInterval(double[] sorted)
    {
        bool positive = sorted[0] > 0;
        (double mean, double deviation) = (positive ? sorted.Select(value => Math.Log(value)) : sorted).MeanStandardDeviation();
        double halfWidth = StudentT.InvCDF(0, 1, sorted.Length - 1, 1 - TailProbability) * deviation / Math.Sqrt(sorted.Length);
        (double low, double high) = positive ? (Math.Exp(mean - halfWidth), Math.Exp(mean + halfWidth)) : (Math.Max(0, mean - halfWidth), mean + halfWidth);
        return (Math.Min(low, sorted[0]), Math.Max(high, sorted[^1]));
    }
}
