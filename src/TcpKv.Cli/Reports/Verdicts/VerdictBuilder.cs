using TcpKv.Engine;
using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>Finds the smallest safe change that gets a program's saving, shows that no change pays, or says why it can do neither.</summary>
/// <param name="scenario">The table in service.</param>
/// <param name="baseline">The row that savings are measured from.</param>
/// <param name="changes">The program's other rows that may be advised.</param>
/// <param name="results">The whole run.</param>
internal sealed class VerdictBuilder(ScenarioResult scenario, Entry baseline, List<Entry> changes, RunResults results)
{
    /// <summary>A smaller saving doesn't pay for a change.</summary>
    private const double WorthwhileRatio = 1.1;

    /// <summary>While an interval reaches this far, a saving that a team would want may be hidden in the noise.</summary>
    private const double UnsettledRatio = 1.25;

    private const string MeasureLonger = "Measure for longer with --MaxSeconds or --Rounds, on a machine that does nothing else.";

    private const string IoUringMayBeForbidden =
        "Where io_uring is forbidden, as in Docker by default, that setting stops the start. The default, \"Auto\", takes MultiLoop there.";

    private readonly Ranking _ranking = new(scenario, results.MetricOf(scenario.RankBy));

    public Verdict Build()
    {
        if (Evidence.WhatIsLacking(scenario, baseline, changes, _ranking) is { } lack)
            return Verdict.None(lack);

        List<Entry> cheapestFirst = _ranking.Ranked.FindAll(changes.Contains);
        List<Entry> safe = cheapestFirst.FindAll(entry => DrawbackOf(entry) is null);
        List<Entry> ruledOut = [.. cheapestFirst.Except(safe).Where(entry => IsWorthwhile(entry, baseline))];

        // A larger change must pay for itself against the smaller one.
        Entry choice = baseline;
        foreach (Entry entry in safe.Where(entry => IsWorthwhile(entry, baseline)).GroupBy(SizeOf).Select(BestOf).OrderBy(SizeOf))
            choice = IsWorthwhile(entry, choice) ? entry : choice;

        if (Doubt(choice, cheapestFirst) is { } doubt)
            return Verdict.None($"{doubt} {MeasureLonger}");

        string?[] sentences =
        [
            .. choice == baseline ? NoChange(safe) : Choose(choice, safe, cheapestFirst),
            .. ruledOut.Select(DescribeRuledOut),
            changes.Exists(entry => entry.Unavailable is not null) ? "The rows marked n/a could not be run, and are not part of this verdict." : null,
            .. cheapestFirst.Select(entry => Hops.Describe(entry, isChosen: entry == choice)).OfType<string>().Take(1),
        ];
        return new Verdict(choice == baseline ? VerdictKind.NoChangePays : VerdictKind.ChangePays, string.Join(' ', sentences.OfType<string>()));
    }

    private static int SizeOf(Entry entry) => entry.Change!.Size;

    private static double Saved(double ratio) => 1 - (1 / ratio);

    private Drawback? DrawbackOf(Entry entry) => Drawback.Of(entry, baseline, results);

    private Estimate Ratio(Entry entry, Entry other) => _ranking.Compare(entry, other)!.Value.Ratio;

    private bool IsWorthwhile(Entry entry, Entry other) => _ranking.Compare(entry, other) is { Outcome: Outcome.Better, Ratio.Median: >= WorthwhileRatio };

    /// <summary>Chance orders the rows that tie for the lowest cost, so the one that serves the most at the peak is taken.</summary>
    private Entry BestOf(IEnumerable<Entry> cheapestFirst) => cheapestFirst
        .Where(entry => _ranking.Compare(cheapestFirst.First(), entry)?.Outcome != Outcome.Better)
        .MaxBy(entry => AtPeak(entry)?.Estimate(Metrics.Rate)?.Median ?? 0)!;

    private Entry? AtPeak(Entry entry) => results.Suites.Find(suite => suite.Scenarios.Contains(scenario))
        ?.Scenarios.Find(other => other.Regime == Regime.Peak)?.Entries.Find(row => row.Name == entry.Name);

    private bool IsUnsettled(Entry entry, Entry other) => Ratio(entry, other).High >= UnsettledRatio;

    private string Range(Entry entry, Entry other) =>
        $"{entry.Name} is between {Factor(Ratio(entry, other).Low)} and {Factor(Ratio(entry, other).High)} times as cheap as {other.Name}";

    private string DescribeRuledOut(Entry entry) => $"{entry.Name} is cheaper than {baseline.Name} but ruled out: {DrawbackOf(entry)!.Text}."
        + (DrawbackOf(entry)!.IsCertain ? "" : " That may have been chance, which another run would show.");

    /// <summary>Why the choice may owe more to chance than to the figures, or null if it doesn't.</summary>
    private string? Doubt(Entry choice, List<Entry> cheapestFirst)
    {
        foreach (Entry entry in cheapestFirst.Where(entry => DrawbackOf(entry) is not { IsCertain: true }))
        {
            // Neither noise nor one stall of the machine may make a change look needless, or a larger change look needed.
            bool wouldBeChosen = choice == baseline || (SizeOf(entry) < SizeOf(choice) && !IsWorthwhile(choice, entry));
            if (!wouldBeChosen)
                continue;
            if (IsWorthwhile(entry, baseline) && DrawbackOf(entry) is { } drawback)
                return $"{entry.Name} is cheaper than {baseline.Name}, but {drawback.Text}, and this run can't tell whether the change was the cause.";
            if (!IsWorthwhile(entry, baseline) && IsUnsettled(entry, baseline))
                return $"The figures are too noisy: {Range(entry, baseline)}.";
        }
        return null;
    }

    private IEnumerable<string?> NoChange(List<Entry> safe)
    {
        double most = safe.Select(entry => Saved(Ratio(entry, baseline).High)).DefaultIfEmpty(0).Max();
        string opening = baseline.Change!.Steps == "" ? "Change nothing" : $"No change pays against {baseline.Name}";
        yield return $"{opening}: no safe change was seen to save {Percent(Saved(WorthwhileRatio))} of the {_ranking.Metric.Label}"
            + (most >= 0.01 ? $", and the 95% intervals leave room for {Percent(most)} at most." : ".");
        yield return baseline.Change.Steps == "" ? null : $"To run the app as {baseline.Name} does, {baseline.Change.Steps}.";
    }

    private IEnumerable<string?> Choose(Entry choice, List<Entry> safe, List<Entry> cheapestFirst)
    {
        Estimate ratio = Ratio(choice, baseline);
        string load = baseline.Estimate(Metrics.Rate) is { } rate ? $"requests took on {baseline.Name} at {Number(Math.Round(rate.Median))} req/s" : $"load took on {baseline.Name}";
        string cores = baseline.Estimate(Metrics.Cores) is { Median: var used } ? $": {Number(used * Saved(ratio.Median))} of the {Number(used)} cores that the {load}" : "";
        yield return $"Choose {choice.Name}: {choice.Change!.Steps}.";
        yield return $"That saves {Percent(Saved(ratio.Median))} of the {_ranking.Metric.Label} ({Interval(ratio)}){cores}.";
        yield return choice.Kind == ContenderKind.Model && baseline.Kind == ContenderKind.Kestrel ? AgainstBestKestrel(choice, cheapestFirst) : null;
        yield return LowerPeak(choice);
        yield return choice.Change.Steps.Contains($"\"{IoModel.IoUring}\"", StringComparison.Ordinal) ? IoUringMayBeForbidden : null;

        Entry? unsettled = safe.Find(entry => SizeOf(entry) > SizeOf(choice) && IsUnsettled(entry, choice));
        yield return unsettled is null ? null : $"This run can't tell whether a larger change pays too: {Range(unsettled, choice)}. {MeasureLonger}";
        yield return baseline.Pooled is null ? "The tool can't see your client's latencies or failed requests, so check its own report of them." : null;
    }

    /// <summary>Much of a saving over plain Kestrel can be had from Kestrel with a setting, so that is always said.</summary>
    private string? AgainstBestKestrel(Entry choice, List<Entry> cheapestFirst)
    {
        if (cheapestFirst.Find(entry => entry.Kind == ContenderKind.Kestrel) is not { } tuned)
            return changes.Exists(entry => entry.Kind == ContenderKind.Kestrel) ? null : "Kestrel with no spinning wasn't measured, and it may get much of that saving.";

        Estimate ratio = Ratio(choice, tuned);
        return _ranking.Median(tuned) >= _ranking.Median(baseline) ? null
            : $"Against Kestrel at its best safe setting ({tuned.Name}), it saves {Percent(Saved(ratio.Median))} ({Interval(ratio)}).";
    }

    /// <summary>A reader who sees CPU saved may remove replicas, so a loss of capacity is always said.</summary>
    private string? LowerPeak(Entry choice) =>
        AtPeak(baseline) is { } before && AtPeak(choice) is { } after && Statistics.Compare(before, after, Metrics.Rate) is { Outcome: Outcome.Better, Ratio: var ratio }
            ? $"At the peak, though, it served {Percent(Saved(ratio.Median))} fewer requests than {baseline.Name} ({Interval(ratio)})."
            : null;

    private static string Interval(Estimate ratio) => $"95% interval {Percent(Saved(ratio.Low))} to {Percent(Saved(ratio.High))}";
}
