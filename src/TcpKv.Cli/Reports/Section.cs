namespace TcpKv.Cli.Reports;

/// <summary>A part of a report: one scenario, or all the points of a sweep.</summary>
internal sealed class Section(List<ScenarioResult> scenarios, RunResults results)
{
    public List<ScenarioResult> Scenarios => scenarios;

    /// <summary>A sweep that got no further than its first point reads better as a single scenario.</summary>
    public bool IsSweep => scenarios.Count > 1;

    public string Title => IsSweep ? scenarios[0].Sweep!.Title : scenarios[0].Name + (scenarios[0].Regime == Regime.Peak ? ", at the peak" : "");

    public string Description => (IsSweep ? "The first column's load: " : "") + scenarios[0].Description
        + (scenarios[0].Regime == Regime.Curve ? " These brief runs show only the trend, and the verdict doesn't use them." : "");

    /// <summary>It is empty in a run with a single scenario, whose report opens with the same sentences.</summary>
    public string Conclusion => results.AllScenarios().Count() == 1 ? ""
        : IsSweep && Summary.Headline(scenarios) is { } headline ? $"{headline.Name}: {Summary.Of(headline, results)}"
        : Summary.Of(scenarios[0], results);

    /// <summary>The metrics to draw, of those that were measured.</summary>
    public IEnumerable<Metric> Charted => scenarios[0].Charts
        .Where(key => scenarios.SelectMany(scenario => scenario.Entries).Any(entry => entry.Works() && entry.Values(key).Length > 0))
        .Select(results.MetricOf);

    public IEnumerable<TextTable> Summaries => IsSweep
        ? Charted.DefaultIfEmpty(results.MetricOf(scenarios[0].RankBy)).Select(metric => Tables.Across(scenarios, metric))
        : [Tables.Of(scenarios[0], results)];

    /// <summary>Each point of a sweep in full.</summary>
    public IEnumerable<TextTable> Details => IsSweep ? scenarios.Select(scenario => Tables.Of(scenario, results, scenario.Name)) : [];

    /// <summary>Each remark once, with the points that it holds for unless that is all of them.</summary>
    public IEnumerable<string> Notes => scenarios
        .SelectMany(scenario => NotesOf(scenario).Distinct().Select(note => (Note: note, scenario.Sweep)))
        .GroupBy(remark => remark.Note, remark => remark.Sweep)
        .Select(group => group.Count() == scenarios.Count
            ? group.Key
            : $"{group.Key} ({group.First()!.Axis}: {Wording.List(group.Select(point => Wording.Number(point!.X)))})");

    public static List<Section> Of(SuiteResult suite, RunResults results) =>
    [
        .. suite.Scenarios.GroupBy(scenario => scenario.Sweep?.Title ?? (object)scenario).Select(group => new Section([.. group], results)),
    ];

    private static IEnumerable<string> NotesOf(ScenarioResult scenario) => scenario.Entries.SelectMany(NotesOf).Concat(scenario.Notes);

    private static IEnumerable<string> NotesOf(Entry entry)
    {
        if (entry.Failure is not null)
            yield return $"{entry.Name} failed: {entry.Failure}";
        if (entry.Unavailable is not null)
            yield return $"{entry.Name} is unavailable here: {entry.Unavailable}";
        foreach (string note in entry.Notes)
            yield return $"{entry.Name}: {note}";
    }
}
