using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>
/// The plan for a sharp answer. A machine's speed drifts within seconds, so contenders take turns that are much shorter
/// than that. Neighbouring turns still share some noise, so several make one round, and the statistics see only rounds.
/// </summary>
internal sealed class ShortTurns
{
    /// <summary>Intervals from fewer rounds are narrow by luck too often to stop on.</summary>
    public const int LeastRounds = 16;

    /// <summary>After a pause every server is dearer for about this long, and Kestrel more so than the loops.</summary>
    public static readonly TimeSpan LeadIn = TimeSpan.FromMilliseconds(45);

    public static readonly TimeSpan Turn = TimeSpan.FromMilliseconds(70);

    private const int WantedRounds = 30;
    private const int MostTurnsPerRound = 4;
    private const int LooksToStop = 3;
    private const int RoundsBetweenLongTurns = 6;

    /// <summary>What a short turn can tell. It is too short to show a pause, or to count in the kernel's ticks.</summary>
    private static readonly Metric[] Measured = [Metrics.Rate, Metrics.CpuPerRequest, Metrics.ServerBusy, Metrics.LoadBusy, Metrics.Unserved];

    private readonly double _precision;
    private readonly int _longTurns;
    private int _preciseLooks;

    public ShortTurns(Schedule schedule, int entrants, double seconds, double precisionPercent)
    {
        _precision = precisionPercent / 100;
        _longTurns = Math.Clamp(schedule.Rounds / 4, 1, 3);
        double cycles = (seconds - (_longTurns * entrants * schedule.TurnSeconds)) / (entrants * (LeadIn + Turn).TotalSeconds);
        TurnsPerRound = Math.Clamp((int)(cycles / WantedRounds), 1, MostTurnsPerRound);
    }

    public int TurnsPerRound { get; }

    /// <summary>One round from a contender's short turns. Its other figures come from a long turn, if the round had one.</summary>
    public static Reading Join(IReadOnlyList<Reading> turns, Reading? longTurn)
    {
        var round = new Reading();
        foreach ((Metric metric, double value) in longTurn ?? [])
            round[metric] = value;
        foreach (Metric metric in Measured.Where(turns[0].ContainsKey))
        {
            // The turns are equally long, so their rates stand for their requests.
            round[metric] = metric == Metrics.CpuPerRequest
                ? turns.Sum(turn => turn[metric] * turn[Metrics.Rate]) / turns.Sum(turn => turn[Metrics.Rate])
                : turns.Average(turn => turn[metric]);
        }
        return round;
    }

    /// <summary>How far the least certain ratio to the baseline may be off, as a share of it.</summary>
    public static double WidestReach(ScenarioResult scenario, Metric metric)
    {
        var ranking = new Ranking(scenario, metric);
        Entry? baseline = ranking.Baseline ?? ranking.Ranked.FirstOrDefault();
        return ranking.Ranked.Where(entry => entry != baseline)
            .Select(entry => ranking.Compare(entry, baseline!)?.Ratio is { HasInterval: true } ratio ? ratio.Reach : double.PositiveInfinity)
            .DefaultIfEmpty(0)
            .Max();
    }

    public bool HasLongTurn(int round) => round % RoundsBetweenLongTurns == 0 && round / RoundsBetweenLongTurns < _longTurns;

    /// <summary>
    /// Call it after each round. It looks only at the intervals' width and never at who leads, and the width must hold
    /// for several rounds running, so that stopping early doesn't favour a lucky moment.
    /// </summary>
    public bool IsPreciseEnough(int rounds, double reach)
    {
        _preciseLooks = reach <= _precision ? _preciseLooks + 1 : 0;
        return rounds >= LeastRounds && _preciseLooks >= LooksToStop;
    }
}
