using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>What rules a contender out, however cheap it is.</summary>
/// <param name="Text">How it served its clients worse than the baseline.</param>
/// <param name="IsCertain">False if one stall of the machine, a background job or the other copies could have been the cause.</param>
internal sealed record Drawback(string Text, bool IsCertain)
{
    private const double SteadilyWorse = 1.2;

    /// <summary>A percentile is worse only if it exceeds the baseline's by both the factor and the microseconds. Two runs of one server differ by less.</summary>
    private static readonly (Metric Metric, double Factor, double Microseconds)[] Tails = [(Metrics.P99, 1.2, 1000), (Metrics.P999, 2, 10_000)];

    /// <returns>Null if the entry serves its clients as well as the baseline does.</returns>
    public static Drawback? Of(Entry entry, Entry baseline, RunResults results)
    {
        if (results.AllScenarios().FirstOrDefault(scenario => HasFailed(entry, scenario) && !HasFailed(baseline, scenario)) is { } failed)
            return new($"it failed {(failed.Regime == Regime.Peak ? "at the peak" : $"under \"{failed.Name}\"")}, and {baseline.Name} didn't", IsCertain: false);
        if (entry.Pooled is { } own && baseline.Pooled is { } other && HasMoreErrors(own, other))
            return new($"{Number(own.ErrorPercent())}% of its requests failed, against {Number(other.ErrorPercent())}%", IsCertain: false);

        // A small difference counts only if the rounds agree on it.
        if (new[] { Metrics.P99, Metrics.RunTime }.FirstOrDefault(IsSteadilyWorse) is { } worse)
            return new(Worse(worse), IsCertain: !Evidence.DifferWhenIdle(entry, baseline));

        foreach ((Metric metric, double factor, double microseconds) in Tails)
        {
            if (entry.Estimate(metric)?.Median > Math.Max(factor * Value(baseline, metric), Value(baseline, metric) + microseconds))
                return new(Worse(metric), IsCertain: false);
        }
        return null;

        bool IsSteadilyWorse(Metric metric) => Statistics.Compare(baseline, entry, metric) is { Outcome: Outcome.Better, Ratio.Median: >= SteadilyWorse }
            && Value(entry, metric) > Value(baseline, metric);

        string Worse(Metric metric) => $"its {metric.Label} was {Quantity(Value(entry, metric), metric)}, against {Quantity(Value(baseline, metric), metric)}";
    }

    private static bool HasFailed(Entry contender, ScenarioResult scenario) =>
        scenario.Entries.Exists(entry => entry.Name == contender.Name && entry.Failure is not null);

    private static double Value(Entry entry, Metric metric) => entry.Estimate(metric)?.Median ?? double.NaN;

    /// <summary>Whether the errors exceed what the baseline's share would give by over two standard deviations of the difference of two counts.</summary>
    private static bool HasMoreErrors(Pooled own, Pooled other)
    {
        double expected = own.Requests * other.ErrorPercent() / 100;
        return own.Errors > expected + (2 * Math.Sqrt(2 * expected));
    }
}
