using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>What to do about a scenario's figures: the model to choose and what it saves, or to stay on Kestrel.</summary>
internal static class Advice
{
    /// <summary>A smaller saving doesn't pay for another dependency.</summary>
    private const double WorthwhileRatio = 1.1;

    private const string InlineMark = "Inline";

    /// <summary>A run of several workloads gets none, since they may disagree.</summary>
    public static IEnumerable<string> For(RunResults results) => results.AllScenarios().ToList() is [var only] ? For(only) : [];

    /// <summary>A paragraph for each program. Empty for results that don't say how their contenders were chosen.</summary>
    public static IEnumerable<string> For(ScenarioResult scenario)
    {
        var ranking = new Ranking(scenario, Metrics.CpuPerRequest);
        var programs = ranking.Ranked.Where(entry => entry.Setting is not null && entry.Estimate(Metrics.Rate) is not null).GroupBy(entry => entry.App);
        return programs.Select(program => For([.. program], ranking)).Where(advice => advice.Length > 0);
    }

    private static string For(List<Entry> cheapestFirst, Ranking ranking)
    {
        if (cheapestFirst.Find(entry => entry.Kind == ContenderKind.Model) is not { } best)
            return "";

        Entry? kestrel = cheapestFirst.Find(entry => entry.Kind == ContenderKind.Kestrel);
        if (kestrel is null)
            return best.App is null ? "" : $"Choose {best.Name}, with {best.Setting} in appsettings.json. Kestrel wasn't measured.";

        if (ranking.Compare(best, kestrel) is not { Outcome: not Outcome.Unknown } advantage)
            return "";
        if (advantage.Ratio.High < WorthwhileRatio || (advantage.Outcome == Outcome.Better && advantage.Ratio.Median < WorthwhileRatio))
            return StayOn(kestrel, best, ranking);

        return advantage.Outcome == Outcome.Better
            ? $"Choose {best.Name}, with {best.Setting} in appsettings.json: {Saving(best, kestrel, ranking)}.{SaferChoice(cheapestFirst, best, ranking)}"
            : $"Stay on Kestrel for now: this run can't show that {best.Name} is cheaper. A longer one may.";
    }

    private static string StayOn(Entry kestrel, Entry best, Ranking ranking) =>
        $"Stay on Kestrel: a request costs {Quantity(ranking.Median(kestrel), ranking.Metric)} on {kestrel.Name} and "
        + $"{Quantity(ranking.Median(best), ranking.Metric)} on {best.Name}, so the I/O model isn't where the time goes.";

    private static string Saving(Entry model, Entry kestrel, Ranking ranking)
    {
        double rate = kestrel.Estimate(Metrics.Rate)!.Value.Median;
        double kestrelCores = rate * ranking.Median(kestrel) / 1e6;
        double savedCores = kestrelCores * (1 - (1 / ranking.Compare(model, kestrel)!.Value.Ratio.Median));
        return $"at the {Number(Math.Round(rate))} req/s of {kestrel.Name}, it saves {Factor(savedCores)} of {Factor(kestrelCores)} cores";
    }

    /// <summary>A user's code may block, which only the thread pool forgives.</summary>
    private static string SaferChoice(List<Entry> cheapestFirst, Entry best, Ranking ranking)
    {
        if (!best.Setting!.Contains($"\"{InlineMark}\"", StringComparison.Ordinal))
            return "";

        List<Entry> safe = cheapestFirst.FindAll(entry => !entry.Setting!.Contains(InlineMark, StringComparison.Ordinal));
        return safe.Find(entry => entry.Kind == ContenderKind.Model) is { } model
            && safe.Find(entry => entry.Kind == ContenderKind.Kestrel) is { } kestrel
            && ranking.Compare(model, kestrel) is { Outcome: Outcome.Better, Ratio.Median: >= WorthwhileRatio }
                ? $" Inline needs code that never blocks; if yours may, use {model.Setting}: {Saving(model, kestrel, ranking)}."
                : " Inline needs code that never blocks; if yours may, stay on Kestrel.";
    }
}
