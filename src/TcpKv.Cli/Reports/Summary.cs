using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>Says in a sentence or two what the figures show.</summary>
internal static class Summary
{
    private const string NothingMeasured = "No contender finished a round.";

    /// <summary>The summary of a whole run: its headline workload, and how the others went against Kestrel.</summary>
    public static string Of(RunResults results)
    {
        List<ScenarioResult> scenarios = [.. results.AllScenarios().Where(scenario => scenario.Regime != Regime.Curve)];
        if (scenarios.Count <= 1)
            return scenarios.Count == 0 ? NothingMeasured : Of(scenarios[0], results);
        if (scenarios.OrderBy(scenario => scenario.Regime).ToList() is [{ Regime: Regime.Peak } peak, { Regime: Regime.Service } service])
            return $"In service: {Of(service, results)} At the peak: {Of(peak, results)}";

        ScenarioResult headline = Headline(scenarios);
        return $"{headline.Name}: {Of(headline, results)} {CountWins(scenarios, results)}".Trim();
    }

    public static string Of(ScenarioResult scenario, RunResults results)
    {
        var ranking = new Ranking(scenario, results.MetricOf(scenario.RankBy));
        return ranking.Ranked switch
        {
            [] => scenario.Entries.Exists(Ranking.LeftClientsUnserved) ? "No contender served all its clients." : NothingMeasured,
            [Entry only, ..] when ranking.Ranked.Count == 1 || ranking.Leaders.Count == 0 =>
                $"{only.Name} measured {Quantity(ranking.Median(only), ranking.Metric)} ({ranking.Metric.Label}).",
            _ => $"{Lead(ranking, scenario, results)} {Margins(ranking)}".Trim(),
        };
    }

    public static ScenarioResult Headline(List<ScenarioResult> scenarios) => scenarios.Find(scenario => scenario.Headline) ?? scenarios[0];

    private static string Lead(Ranking ranking, ScenarioResult scenario, RunResults results)
    {
        Metric metric = ranking.Metric;
        string best = $"the {(metric.Better == Better.Higher ? "highest" : "lowest")} {metric.Label}";
        if (ranking.Leaders is [Entry leader])
        {
            string caveat = leader.Values(metric.Key).Length == 1 ? ", in a single round, which can't tell a difference from noise" : "";
            return $"{NameOf(leader)} has {best} ({Quantity(ranking.Median(leader), metric)}){caveat}.";
        }

        double[] medians = [.. ranking.Leaders.Select(ranking.Median).Order()];
        string range = string.Join(" to ", new[] { Number(medians[0]), Number(medians[^1]) }.Distinct());
        string names = ranking.Leaders.Count > 3 && ranking.Leaders.Count == ranking.Ranked.Count
            ? $"All {ranking.Leaders.Count} ranked contenders"
            : List(ranking.Leaders.Select(NameOf));
        return $"{names} tie for {best} ({WithUnit(range, metric)}).";

        string NameOf(Entry entry) => Verdict.Rejects(entry, scenario, results) ? $"{entry.Name} (not advised)" : entry.Name;
    }

    /// <summary>Holds the leader against the baseline and the best of each other kind, so that Kestrel's best is never left out.</summary>
    private static string Margins(Ranking ranking)
    {
        Entry leader = ranking.Ranked[0];
        var rivals = ranking.Ranked.DistinctBy(entry => entry.Kind).Prepend(ranking.Baseline).OfType<Entry>().Except(ranking.Leaders).ToList();
        if (rivals.Count == 0)
            rivals.AddRange(ranking.Ranked.Except(ranking.Leaders).Take(1));

        var margins = new List<string>();
        foreach (Entry rival in rivals)
        {
            if (ranking.Compare(leader, rival) is not { } advantage)
                continue;

            Estimate ratio = advantage.Ratio;
            string interval = ratio.HasInterval ? $" ({(margins.Count == 0 ? "95% interval " : "")}{Factor(ratio.Low)} to {Factor(ratio.High)})" : "";
            margins.Add(advantage.HasFactor
                ? $"{Factor(ratio.Median)}× better than {rival.Name}{interval}"
                : $"ahead of {rival.Name} ({Quantity(ranking.Median(rival), ranking.Metric)})");
        }

        return margins.Count == 0 ? "" : $"{leader.Name} is {List(margins)}.";
    }

    private static string CountWins(List<ScenarioResult> scenarios, RunResults results)
    {
        var outcomes = scenarios.Select(scenario => AgainstKestrel(new Ranking(WithoutRejected(scenario, results), results.MetricOf(scenario.RankBy))))
            .Where(outcome => outcome != Outcome.Unknown)
            .ToList();
        return outcomes.Count < 2 ? ""
            : $"Over {outcomes.Count} workloads, the best TcpKv model beat the best Kestrel in {Of(Outcome.Better)}, "
                + $"tied in {Of(Outcome.Tie)} and lost in {Of(Outcome.Worse)}.";

        int Of(Outcome wanted) => outcomes.Count(outcome => outcome == wanted);
    }

    private static ScenarioResult WithoutRejected(ScenarioResult scenario, RunResults results) =>
        scenario with { Entries = scenario.Entries.FindAll(entry => !Verdict.Rejects(entry, scenario, results)) };

    private static Outcome AgainstKestrel(Ranking ranking) =>
        ranking.Ranked.Find(entry => entry.Kind == ContenderKind.Model) is { } model
        && ranking.Ranked.Find(entry => entry.Kind == ContenderKind.Kestrel) is { } kestrel
            ? ranking.Compare(model, kestrel)?.Outcome ?? Outcome.Unknown
            : Outcome.Unknown;
}
