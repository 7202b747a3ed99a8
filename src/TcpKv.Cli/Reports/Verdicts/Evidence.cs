using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>Decides whether a table in service can carry a verdict at all.</summary>
internal static class Evidence
{
    /// <summary>With fewer rounds there is no 95% interval that assumes nothing about the noise.</summary>
    public const int LeastRounds = 6;

    /// <summary>A client that costs the server less than this has failed unseen, as h2load does, or is too brief to measure.</summary>
    private const double LeastCpuMsPerRun = 50;

    /// <summary>Where idle CPU is this many times what the load adds, the difference of the two is mostly their error.</summary>
    private const double MostIdleOverLoad = 3;

    /// <summary>A slow last reply lengthens a slice and lowers its rate, so only a large shortfall shows an overload.</summary>
    private const double LeastShareOfRate = 0.5;

    /// <summary>A server that leaves more requests than this waiting for a connection is at its peak, where no thread spins and little can be saved.</summary>
    private const double MostMissedShare = 0.1;

    /// <summary>A refusal costs next to nothing, so a baseline that refuses this many more of every hundred requests hides a saving.</summary>
    private const double MostExtraErrorPercent = 5;

    /// <returns>Why there can be no verdict and what to try, or null if the figures can be judged.</returns>
    public static string? WhatIsLacking(ScenarioResult scenario, Entry baseline, List<Entry> changes, Ranking ranking)
    {
        List<Entry> rows = [baseline, .. changes.Where(entry => entry.Unavailable is null)];
        if (DescribeFailures(rows) is { } failures)
            return failures;
        if ((baseline.Unavailable is not null ? baseline : rows.Count == 1 ? changes[0] : null) is { } unavailable)
            return $"{unavailable.Name} can't run here. {unavailable.Unavailable}";
        if (rows.Find(Ranking.LeftClientsUnserved) is { } stuck)
            return $"{stuck.Name} never served some of its clients. Try fewer --Connections, or a longer --TimeoutSeconds.";

        int rounds = rows.Min(entry => entry.Values(ranking.Metric.Key).Length);
        if (rounds < LeastRounds)
            return $"The run has {Count(rounds, "round")}, and a verdict needs {LeastRounds}. Raise --MaxSeconds or --Rounds.";
        if (baseline.Estimate(Metrics.Rate)?.Median is { } rate && FellBehind(baseline, rate, scenario))
            return $"{baseline.Name} answered only {Number(Math.Round(rate))} of the {Number(scenario.OfferedRate!.Value)} requests a second. Lower --Rate, or raise --Connections.";
        if (rows.Find(entry => baseline.Pooled?.ErrorPercent() - entry.Pooled?.ErrorPercent() > MostExtraErrorPercent) is { } sounder)
        {
            return $"{Number(baseline.Pooled!.ErrorPercent())}% of the requests failed on {baseline.Name} and {Number(sounder.Pooled!.ErrorPercent())}% on {sounder.Name}, "
                + "so the copies didn't do the same work. Switch the app's rate limits off, or lower --Rate.";
        }
        if (rows.MaxBy(entry => entry.IdleOverLoad()) is { } busiest && busiest.IdleOverLoad() > MostIdleOverLoad)
        {
            return $"{busiest.Name} used {Cores(busiest, Metrics.IdleCores)} with no load, and the load added only {Cores(busiest, Metrics.Cores)}, "
                + "which is too little to judge. Switch the app's background jobs off, or give it more load.";
        }
        return baseline.Estimate(Metrics.CpuPerRun) is { Median: < LeastCpuMsPerRun and var cost }
            ? $"A run of the load command cost {baseline.Name} only {Number(cost)} ms of CPU. Check that its requests succeed, and have it make more."
            : null;
    }

    /// <returns>Null if none of the rows failed.</returns>
    public static string? DescribeFailures(List<Entry> rows)
    {
        if (rows.FindAll(entry => entry.Failure is not null) is not [Entry first, ..] failed)
            return null;

        string whatToTry = first.App is not null && failed.Count < rows.Count
            ? " Several copies of the app run at once, so check that they can share its database, files and ports."
            : "";
        return $"{string.Join(" and ", failed.Select(entry => $"\"{entry.Name}\""))} failed. {Sentence(first.Failure!)}{whatToTry}";
    }

    /// <summary>Whether one copy had background work that another lacked, and enough of it to matter beside the load.</summary>
    public static bool DifferWhenIdle(Entry entry, Entry other)
    {
        const double LeastCores = 0.005, AlwaysCores = 0.02;
        double? difference = entry.Estimate(Metrics.IdleCores)?.Median - other.Estimate(Metrics.IdleCores)?.Median;
        return Math.Abs(difference ?? 0) > Math.Clamp((other.Estimate(Metrics.Cores)?.Median ?? 0) / 4, LeastCores, AlwaysCores);
    }

    /// <summary>A sentence for each program whose copies differ in their CPU with no load.</summary>
    public static IEnumerable<string> IdleDifferences(RunResults results) =>
        from scenario in results.AllScenarios()
        where scenario.Regime == Regime.Service
        from program in scenario.Entries.Where(entry => entry.Works() && entry.Values(Metrics.IdleCores.Key).Length > 0).GroupBy(entry => entry.App)
        let copies = program.OrderBy(entry => entry.Estimate(Metrics.IdleCores)!.Value.Median).ToList()
        where DifferWhenIdle(copies[^1], copies[0])
        select $"With no load, the copy \"{copies[^1].Name}\" used {Cores(copies[^1], Metrics.IdleCores)} and the copy \"{copies[0].Name}\" used "
            + $"{Cores(copies[0], Metrics.IdleCores)}, as happens when one copy runs a background job or is still being compiled. The figures of CPU leave that out, but latencies may show it.";

    private static bool FellBehind(Entry entry, double rate, ScenarioResult scenario) => scenario.OfferedRate is { } offered
        && (rate < LeastShareOfRate * offered || entry.Pooled?.Missed > MostMissedShare * (entry.Pooled?.Requests + entry.Pooled?.Missed));

    private static string Cores(Entry entry, Metric metric) => Quantity(entry.Estimate(metric)!.Value.Median, metric);
}
