using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>A table as plain text, which the terminal, Markdown and HTML each lay out in their own way.</summary>
internal sealed record TextTable(string Title, List<Heading> Headings, List<Row> Rows, string Caption);

internal sealed record Heading(string Text, string Unit = "")
{
    public string OnOneLine => Unit == "" ? Text : $"{Text} ({Unit})";
}

/// <summary>The name belongs under a table's first heading, and the cells under the rest.</summary>
internal sealed record Row(string Name, List<Cell> Cells);

/// <param name="Text">The value.</param>
/// <param name="IsBest">Whether it is the best of its column, or tied with the best.</param>
/// <param name="Brief">The value in fewer characters, for a narrow terminal.</param>
internal sealed record Cell(string Text, bool IsBest = false, string? Brief = null);

internal static class Tables
{
    private const string NoValue = "-";

    /// <summary>Two or three noisy rounds give intervals that span many powers of ten, whose digits tell nothing.</summary>
    private const double WidestInterval = 100;

    /// <summary>One scenario in full: a row for each entry, best first.</summary>
    public static TextTable Of(ScenarioResult scenario, RunResults results, string title = "")
    {
        var ranking = new Ranking(scenario, results.MetricOf(scenario.RankBy));

        // What decides the ranking comes first, and the ratio next, so that a phone shows them without scrolling.
        var measured = scenario.Columns.Where(key => scenario.Entries.Exists(entry => entry.Values(key).Length > 0));
        List<Metric> columns = [.. measured.Prepend(scenario.RankBy).Distinct().Select(results.MetricOf)];
        Entry? baseline = ranking.Ranked.Count > 1 && ranking.Median(ranking.Baseline ?? ranking.Ranked[0]) > 0 ? ranking.Baseline : null;

        List<Heading> headings = [new("Contender"), .. columns.Select(metric => new Heading(metric.Heading ?? Capitalized(metric.Label), metric.Unit))];
        if (baseline is not null)
            headings.Insert(2, new Heading("Times better", "95% interval"));

        Row RowOf(Entry entry)
        {
            List<Cell> cells = [.. columns.Select((metric, index) => entry.Works() || index == 0
                ? ValueCell(entry, metric, metric == ranking.Metric ? ranking : null)
                : new Cell(""))];
            if (baseline is not null)
                cells.Insert(1, AdvantageCell(entry, baseline, ranking));
            return new Row(entry.Name, cells);
        }

        return new TextTable(title, headings, [.. ranking.Ranked.Concat(ranking.Unranked).Select(RowOf)], Caption(ranking, baseline));
    }

    /// <summary>One metric along a sweep: a row for each entry, and a column for each point.</summary>
    public static TextTable Across(List<ScenarioResult> points, Metric metric)
    {
        List<Ranking> rankings = [.. points.Select(point => new Ranking(point, metric))];
        var rows = points.SelectMany(point => point.Entries).Select(entry => entry.Name).Distinct().Select(name => new Row(
            name,
            [.. points.Select((point, index) => point.Entries.Find(entry => entry.Name == name) is { } entry
                ? ValueCell(entry, metric, rankings[index])
                : new Cell(NoValue))]));
        return new TextTable(
            new Heading(Capitalized(metric.Label), metric.Unit).OnOneLine,
            [new(points[0].Sweep!.Axis), .. points.Select(point => new Heading(Number(point.Sweep!.X)))],
            [.. rows],
            "");
    }

    private static Cell ValueCell(Entry entry, Metric metric, Ranking? ranking)
    {
        if (!entry.Works())
            return new Cell(entry.Failure is null ? "n/a" : "failed");
        if (entry.Estimate(metric) is not { } estimate)
            return new Cell(NoValue);

        bool isBest = ranking is { Ranked.Count: > 1 } && ranking.Leaders.Contains(entry);
        return new Cell(Number(estimate.Median), isBest, estimate.Median >= 1e6 ? Compact(estimate.Median) : null);
    }

    private static Cell AdvantageCell(Entry entry, Entry baseline, Ranking ranking)
    {
        if (entry == baseline)
            return new Cell("baseline");
        if (!ranking.Ranked.Contains(entry) || ranking.Compare(entry, baseline) is not { } advantage)
            return new Cell(entry.Works() ? "not ranked" : "");

        if (!advantage.HasFactor)
            return new Cell(advantage.Outcome == Outcome.Unknown ? NoValue : advantage.Outcome.ToString().ToLowerInvariant());

        Estimate ratio = advantage.Ratio;
        string factor = $"{(advantage.Outcome == Outcome.Tie ? "tie " : "")}{Factor(ratio.Median)}×";
        if (!ratio.HasInterval)
            return new Cell(factor);

        if (ratio.High > ratio.Low * WidestInterval)
            return new Cell($"{factor} (very wide)", Brief: $"{factor} wide");

        return new Cell($"{factor} ({Factor(ratio.Low)}–{Factor(ratio.High)})", Brief: $"{factor} ±{Percent(ratio.RelativeError)}");
    }

    private static string Caption(Ranking ranking, Entry? baseline)
    {
        if (ranking.Ranked.Count == 0)
            return "";

        int rounds = ranking.Ranked.Max(entry => entry.Rounds.Count);
        string advantage = baseline is null ? "" : $" \"Times better\" and \"tie\" are against {baseline.Name}; under 1× is worse.";
        return $"{(rounds == 1 ? "Measured once" : $"Medians of {rounds} rounds")}, ranked by {ranking.Metric.Label}.{advantage}";
    }
}
