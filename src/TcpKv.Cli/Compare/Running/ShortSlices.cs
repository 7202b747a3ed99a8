using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>
/// The schedule of a table at the peak. A machine's speed drifts within seconds, so contenders get slices of load that are much shorter
/// than that. Neighbouring slices still share some noise, so several make one round, and the statistics see only rounds.
/// </summary>
internal sealed class ShortSlices
{
    /// <summary>Intervals from fewer rounds are narrow by luck too often to stop on.</summary>
    public const int LeastRounds = 16;

    /// <summary>After a pause every server uses more CPU per request for about this long, and Kestrel more so than the loops.</summary>
    public static readonly TimeSpan LeadIn = TimeSpan.FromMilliseconds(45);

    public static readonly TimeSpan Slice = TimeSpan.FromMilliseconds(70);

    private const int WantedRounds = 30;
    private const int MostSlicesPerRound = 4;
    private const int RoundsToStop = 3;
    private const int RoundsBetweenLongSlices = 6;

    /// <summary>The metrics that a short slice can give. It is too short to show a pause, or to count in the kernel's ticks.</summary>
    private static readonly Metric[] Measured = [Metrics.Rate, Metrics.CpuPerRequest, Metrics.IdleCores, Metrics.ServerBusy, Metrics.LoadBusy, Metrics.Unserved];

    private readonly double _precision;
    private readonly int _longSlices;
    private int _preciseRounds;

    public ShortSlices(Schedule schedule, int rows, double seconds, double precisionPercent)
    {
        _precision = precisionPercent / 100;
        _longSlices = Math.Clamp(schedule.Rounds / 4, 1, 3);
        double cycles = (seconds - (_longSlices * rows * schedule.SliceSeconds)) / (rows * (LeadIn + Slice).TotalSeconds);
        SlicesPerRound = Math.Clamp((int)(cycles / WantedRounds), 1, MostSlicesPerRound);
    }

    public int SlicesPerRound { get; }

    /// <summary>One round from a contender's short slices. Its other figures come from a long slice, if the round had one.</summary>
    public static Reading Join(IReadOnlyList<Reading> slices, Reading? longSlice)
    {
        var round = new Reading();
        foreach ((Metric metric, double value) in longSlice ?? [])
            round[metric] = value;
        foreach (Metric metric in Measured.Where(slices[0].ContainsKey))
        {
            // The slices are equally long, so their rates stand for their requests.
            round[metric] = metric == Metrics.CpuPerRequest
                ? slices.Sum(slice => slice[metric] * slice[Metrics.Rate]) / slices.Sum(slice => slice[Metrics.Rate])
                : slices.Average(slice => slice[metric]);
        }
        return round;
    }

    /// <summary>How far the least certain ratio to the baseline may be off, as a share of it.</summary>
    public static double LargestRelativeError(ScenarioResult scenario, Metric metric)
    {
        var ranking = new Ranking(scenario, metric);
        Entry? baseline = ranking.Baseline ?? ranking.Ranked.FirstOrDefault();
        return ranking.Ranked.Where(entry => entry != baseline)
            .Select(entry => ranking.Compare(entry, baseline!)?.Ratio is { HasInterval: true } ratio ? ratio.RelativeError : double.PositiveInfinity)
            .DefaultIfEmpty(0)
            .Max();
    }

    public bool HasLongSlice(int round) => round % RoundsBetweenLongSlices == 0 && round / RoundsBetweenLongSlices < _longSlices;

    /// <summary>
    /// Call it after each round. It looks only at the intervals' width and never at who leads, and the width must hold
    /// for several rounds running, so that stopping early doesn't favour a lucky moment.
    /// </summary>
    public bool IsPreciseEnough(int rounds, double relativeError)
    {
        _preciseRounds = relativeError <= _precision ? _preciseRounds + 1 : 0;
        return rounds >= LeastRounds && _preciseRounds >= RoundsToStop;
    }
}
