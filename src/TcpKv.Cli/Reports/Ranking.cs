namespace TcpKv.Cli.Reports;

/// <summary>A scenario's entries in order of one metric, with ties called ties.</summary>
internal sealed class Ranking
{
    public Ranking(ScenarioResult scenario, Metric metric)
    {
        Metric = metric;
        int direction = metric.Better == Better.Higher ? -1 : 1;
        Ranked = [.. scenario.Entries.Where(IsRanked).OrderBy(entry => direction * Median(entry))];
        Unranked = [.. scenario.Entries.Where(entry => !IsRanked(entry))];
        Baseline = Ranked.Find(entry => entry.Name == scenario.Baseline);
        Leaders = metric.Better == Better.Neither ? [] : [.. Ranked.Where(TiesWithFirst)];
    }

    public Metric Metric { get; }

    /// <summary>Best first.</summary>
    public List<Entry> Ranked { get; }

    /// <summary>Entries that failed, lack the metric, or got their figures by leaving clients unserved.</summary>
    public List<Entry> Unranked { get; }

    /// <summary>The first entry, and all that the noise doesn't tell apart from it.</summary>
    public List<Entry> Leaders { get; }

    public Entry? Baseline { get; }

    public static bool LeftClientsUnserved(Entry entry) => entry.Values(Metrics.Unserved.Key).Any(count => count > 0);

    public double Median(Entry entry) => entry.Estimate(Metric)!.Value.Median;

    public Advantage? Compare(Entry entry, Entry other) => Statistics.Compare(entry, other, Metric);

    private bool IsRanked(Entry entry) => entry.Works() && entry.Values(Metric.Key).Length > 0 && !LeftClientsUnserved(entry);

    private bool TiesWithFirst(Entry entry) =>
        ReferenceEquals(entry, Ranked[0]) || Compare(Ranked[0], entry)?.Outcome is Outcome.Tie or Outcome.Worse;
}
