using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>What changed beyond the noise between two runs.</summary>
internal sealed class Changes
{
    private readonly RunResults _before;
    private readonly RunResults _after;
    private readonly double _tolerance;
    private int _improvements;
    private int _unjudged;

    /// <param name="before">The earlier run.</param>
    /// <param name="after">The later run.</param>
    /// <param name="tolerance">The share by which two intervals must be apart, since a machine drifts between runs.</param>
    public Changes(RunResults before, RunResults after, double tolerance)
    {
        (_before, _after, _tolerance) = (before, after, tolerance);
        NoteConditions();

        var earlier = ByTitle(before);
        var later = ByTitle(after);
        foreach ((string title, ScenarioResult scenario) in later.Where(pair => earlier.ContainsKey(pair.Key)))
            CompareScenario(title, earlier[title], scenario);

        NoteOnlyIn("earlier", earlier.Keys.Except(later.Keys));
        NoteOnlyIn("later", later.Keys.Except(earlier.Keys));
        if (_unjudged > 0)
            Notes.Add($"{Count(_unjudged, "figure")} had a single round in one of the runs, which can't tell a change from noise.");
    }

    public List<TextTable> Tables { get; } = [];

    public List<string> Notes { get; } = [];

    /// <summary>How many figures both runs have enough rounds of.</summary>
    public int Compared { get; private set; }

    /// <summary>New failures, and changes for the worse in rate, CPU per request or a scenario's ranking metric.</summary>
    public int Regressions { get; private set; }

    public string Conclusion => Compared == 0 && Tables.Count == 0 ? "The two runs have no figure in common that can be compared."
        : Tables.Count == 0 ? $"Nothing changed beyond the noise, in {Count(Compared, "figure")}."
        : $"{Count(Regressions, "regression")} and {Count(_improvements, "improvement")} beyond the noise, in {Count(Compared, "figure")}.";

    private static Dictionary<string, ScenarioResult> ByTitle(RunResults results) => results.Suites
        .SelectMany(suite => suite.Scenarios.Select(scenario => (Title: $"{suite.Name}: {scenario.Name}", scenario)))
        .DistinctBy(pair => pair.Title)
        .ToDictionary();

    private void NoteConditions()
    {
        foreach ((string fact, string now) in _after.Machine)
        {
            if (_before.Machine.TryGetValue(fact, out string? then) && then != now)
                Notes.Add($"{fact} differs between the runs: {then}, then {now}.");
        }

        if (!_before.Completed || !_after.Completed)
            Notes.Add($"The {(_after.Completed ? "earlier" : "later")} run was interrupted.");
    }

    private void NoteOnlyIn(string run, IEnumerable<string> names)
    {
        if (string.Join("; ", names) is not "" and string list)
            Notes.Add($"Only in the {run} run: {list}.");
    }

    private void CompareScenario(string title, ScenarioResult before, ScenarioResult after)
    {
        if (before.Description != after.Description)
        {
            Notes.Add($"{title} is not compared, because its workload differs between the runs.");
            return;
        }

        string[] decisive = [Metrics.Rate.Key, Metrics.CpuPerRequest.Key, before.RankBy, after.RankBy];
        List<Metric> metrics = [.. after.Columns.Select(_after.MetricOf).Where(metric => metric.Better != Better.Neither)];
        List<Row> rows = [.. before.Entries
            .Join(after.Entries, entry => entry.Name, entry => entry.Name, (then, now) => CompareEntry(then, now, metrics, decisive))
            .SelectMany(changed => changed)];
        if (rows.Count > 0)
            Tables.Add(new TextTable(title, [new("Contender"), new("Metric"), new("Before"), new("After"), new("Change"), new("Finding")], rows, ""));

        NoteOnlyIn("earlier", Present(before).Except(Present(after)).Select(name => $"{name} in {title}"));
        NoteOnlyIn("later", Present(after).Except(Present(before)).Select(name => $"{name} in {title}"));
    }

    private static IEnumerable<string> Present(ScenarioResult scenario) =>
        scenario.Entries.Where(entry => entry.Unavailable is null).Select(entry => entry.Name);

    private IEnumerable<Row> CompareEntry(Entry before, Entry after, List<Metric> metrics, string[] decisive)
    {
        if (before.Unavailable is not null || after.Unavailable is not null)
            return [];

        return (Fault(before), Fault(after)) switch
        {
            (null, null) => metrics.Select(metric => CompareMetric(before, after, metric, decisive.Contains(metric.Key))).OfType<Row>(),
            (null, { } now) => [Changed(after.Name, ["status", "ran", now, ""], isBetter: false, isDecisive: true)],
            ({ } then, null) => [Changed(after.Name, ["status", then, "ran", ""], isBetter: true, isDecisive: true)],
            _ => [],
        };
    }

    private static string? Fault(Entry entry) => entry.Failure is not null ? "failed" : Ranking.LeftClientsUnserved(entry) ? "left clients unserved" : null;

    /// <summary>Rounds of different runs can't be paired, so a change is two intervals with a gap between them.</summary>
    private Row? CompareMetric(Entry before, Entry after, Metric metric, bool isDecisive)
    {
        if (before.Estimate(metric) is not { } then || after.Estimate(metric) is not { } now)
            return null;
        if (!then.HasInterval || !now.HasInterval)
        {
            _unjudged++;
            return null;
        }

        Compared++;
        bool rose = now.Low > then.High * (1 + _tolerance);
        if (!rose && then.Low <= now.High * (1 + _tolerance))
            return null;

        string change = then.Median > 0 ? (rose ? "+" : "") + Percent((now.Median / then.Median) - 1) : "";
        string[] cells = [metric.Heading ?? metric.Label, Quantity(then.Median, metric), Quantity(now.Median, metric), change];
        return Changed(after.Name, cells, isBetter: rose == (metric.Better == Better.Higher), isDecisive);
    }

    private Row Changed(string name, string[] cells, bool isBetter, bool isDecisive)
    {
        if (isDecisive && isBetter)
            _improvements++;
        else if (isDecisive)
            Regressions++;

        string finding = isDecisive ? (isBetter ? "improvement" : "regression") : (isBetter ? "better" : "worse");
        return new Row(name, [.. cells.Append(finding).Select(text => new Cell(text))]);
    }
}
