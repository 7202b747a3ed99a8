using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>What to do about the figures of a server in service: the smallest safe change that gets the saving, or none.</summary>
internal sealed class Advice(Ranking ranking, Entry kestrel, RunResults results)
{
    /// <summary>A smaller saving doesn't pay for a change.</summary>
    private const double WorthwhileRatio = 1.1;

    /// <summary>A client that costs the server less than this has failed unseen, as h2load does, or is too brief to measure.</summary>
    private const double LeastCpuMsPerRun = 50;

    /// <summary>A paragraph for each program. There is none unless the ranking is by server CPU.</summary>
    public static IEnumerable<string> For(RunResults results) =>
        from scenario in results.AllScenarios()
        where scenario.Regime == Regime.Service && (scenario.RankBy == Metrics.CpuPerRequest.Key || scenario.RankBy == Metrics.CpuPerRun.Key)
        let ranking = new Ranking(scenario, results.MetricOf(scenario.RankBy))
        from program in scenario.Entries.Where(entry => entry.Kind != ContenderKind.Target).GroupBy(entry => entry.App)
        select (program.Key is null or "" ? "" : $"{program.Key}: ") + For([.. program], ranking, results);

    /// <summary>Whether the advice passes over a row whatever it saves: it is unsafe, or serves its clients worse than plain Kestrel.</summary>
    public static bool Rejects(Entry entry, ScenarioResult scenario, RunResults results)
    {
        if (scenario.Regime != Regime.Service || entry.Kind == ContenderKind.Target)
            return false;

        Entry? kestrel = scenario.Entries.Find(other => other.App == entry.App && IsPlainKestrel(other));
        return entry.Change is null || (kestrel is not null && Drawbacks.Of(entry, kestrel, results) is not null);
    }

    private static bool IsPlainKestrel(Entry entry) => entry.Change?.Size == 0;

    private static string For(List<Entry> program, Ranking ranking, RunResults results)
    {
        Entry? kestrel = program.Find(IsPlainKestrel);
        if (kestrel is null || !ranking.Ranked.Contains(kestrel))
            return $"Change nothing on this evidence: plain Kestrel {(kestrel?.Failure is null ? "wasn't measured" : "failed")}, so there is nothing to hold the others against.";
        if (kestrel.Estimate(Metrics.CpuPerRun) is { Median: < LeastCpuMsPerRun and var cost })
        {
            return $"Change nothing on this evidence: a run of the load command cost {kestrel.Name} only {Number(cost)} ms of CPU. "
                + "Check that its requests succeed, and have it make more.";
        }

        return new Advice(ranking, kestrel, results).Among([.. ranking.Ranked.Where(entry => entry.Change?.Size > 0 && program.Contains(entry))]);
    }

    private string Among(List<Entry> cheapestFirst)
    {
        List<Entry> saving = cheapestFirst.FindAll(entry => IsWorthwhile(entry, kestrel));
        List<Entry> safe = saving.FindAll(entry => Drawbacks.Of(entry, kestrel, results) is null);
        string ruledOut = string.Concat(saving.Except(safe).Select(entry => $" {entry.Name} is cheaper than {kestrel.Name} but ruled out: {Drawbacks.Of(entry, kestrel, results)}."));
        if (safe.Count == 0)
            return $"Change nothing: this run shows no safe change that saves {Percent(1 - (1 / WorthwhileRatio))} or more of the {ranking.Metric.Label}.{ruledOut}";

        // A larger change must pay for itself against the smaller one.
        Entry? smaller = null, choice = null;
        foreach (Entry entry in safe.DistinctBy(entry => entry.Change!.Size).OrderBy(entry => entry.Change!.Size))
        {
            if (choice is null || IsWorthwhile(entry, choice))
                (smaller, choice) = (choice, entry);
        }

        string alternative = smaller is null ? "" : $" A smaller change saves {Percent(Saved(RatioOf(smaller).Median))}: {smaller.Change!.Steps}.";
        string blindSpot = kestrel.Pooled is null ? " The tool can't see your client's latencies or failed requests, so check its own report of them." : "";
        return $"Choose {choice!.Name}: {choice.Change!.Steps}. {Saving(choice)}{alternative}{ruledOut}{blindSpot}";
    }

    private bool IsWorthwhile(Entry entry, Entry other) => ranking.Compare(entry, other) is { Outcome: Outcome.Better, Ratio.Median: >= WorthwhileRatio };

    private Estimate RatioOf(Entry entry) => ranking.Compare(entry, kestrel)!.Value.Ratio;

    private static double Saved(double ratio) => 1 - (1 / ratio);

    private string Saving(Entry choice)
    {
        Estimate ratio = RatioOf(choice);
        string load = kestrel.Estimate(Metrics.Rate) is { } rate ? $"at {Number(Math.Round(rate.Median))} req/s" : "during the run";
        string cores = kestrel.Estimate(Metrics.Cores) is { Median: var used }
            ? $": {Number(used * Saved(ratio.Median))} of the {Number(used)} cores that {kestrel.Name} used {load}"
            : "";
        return $"That saves {Percent(Saved(ratio.Median))} of the {ranking.Metric.Label} (95% interval {Percent(Saved(ratio.Low))} to {Percent(Saved(ratio.High))}){cores}.";
    }
}
