using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Decides when a new server's figures have settled.</summary>
/// <remarks>
/// The runtime compiles hot code in stages, and starts each stage only after a pause in new code, which can be a second.
/// So servers warm up in short turns, one after another: the pauses pass while the others have theirs.
/// </remarks>
internal sealed class WarmUp
{
    public const int MinTurns = 5;
    public const int MaxTurns = 10;

    /// <summary>A turn that beats all before it by this much shows that the server is still getting faster.</summary>
    private const double Gain = 1.1;

    /// <summary>One turn without a gain may be the one in which the compiler ran.</summary>
    private const int TurnsWithoutGain = 2;

    public static readonly TimeSpan Turn = TimeSpan.FromSeconds(0.2);

    /// <summary>The least time from one of a server's turns to its next.</summary>
    public static readonly TimeSpan Interval = TimeSpan.FromSeconds(1.1);

    private readonly List<Reading> _turns = [];

    public bool HasSettled => _turns.Count >= MinTurns && !Gained(Metrics.Rate) && !Gained(Metrics.CpuPerRequest);

    public bool IsOver => HasSettled || _turns.Count >= MaxTurns;

    public static double EstimateSeconds(int servers) => (MinTurns + 1) * Math.Max(Interval.TotalSeconds, servers * Turn.TotalSeconds * 1.3);

    public void Add(Reading turn) => _turns.Add(turn);

    private bool Gained(Metric metric)
    {
        double[] scores = [.. _turns.Where(turn => turn.ContainsKey(metric)).Select(turn => metric.Better == Better.Higher ? turn[metric] : 1 / turn[metric])];
        return scores.Length > TurnsWithoutGain && scores[^TurnsWithoutGain..].Max() > scores[..^TurnsWithoutGain].Max() * Gain;
    }
}
