using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>
/// Notices when the ratio itself moved during a run. Paired slices cancel what slows every contender alike, but a busy
/// neighbour on the host slows some more than others, for seconds or minutes at a time.
/// </summary>
internal static class Drift
{
    private const int Parts = 3;
    private const int LeastRoundsInPart = 6;

    /// <returns>A note if the run's thirds disagree on the leader's ratio to the baseline, or else null.</returns>
    public static string? Describe(Ranking ranking)
    {
        if (ranking is not { Ranked: [Entry leader, _, ..], Baseline: { } baseline } || leader.Rounds.Count < Parts * LeastRoundsInPart)
            return null;

        Estimate[] parts = [.. Enumerable.Range(0, Parts)
            .Select(part => ranking.Compare(PartOf(leader, part), PartOf(baseline, part)))
            .Where(advantage => advantage is { HasFactor: true })
            .Select(advantage => advantage!.Value.Ratio)];
        if (parts.Length < Parts || parts.Max(part => part.Low) <= parts.Min(part => part.High) * (1 + Statistics.TieMargin))
            return null;

        string factors = Wording.List(parts.Select(part => $"{Wording.Factor(part.Median)}×"));
        return $"The ratio of {leader.Name} to {baseline.Name} moved during the run: by thirds it was {factors}. Another run may fall outside its interval.";
    }

    private static Entry PartOf(Entry entry, int part) =>
        entry with { Rounds = entry.Rounds[(entry.Rounds.Count * part / Parts)..(entry.Rounds.Count * (part + 1) / Parts)] };
}
