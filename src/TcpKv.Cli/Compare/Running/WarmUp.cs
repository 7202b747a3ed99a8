using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Decides when a new server's figures have settled.</summary>
/// <remarks>
/// The runtime compiles hot code in stages, and starts each stage only after a pause in new code, which is a second on one core.
/// So servers warm up in short turns, one after another: the pauses pass while the others have theirs.
/// </remarks>
internal sealed class WarmUp
{
    public const int MinTurns = 4;
    public const int MaxTurns = 9;

    /// <summary>A turn that beats all before it by this much shows that the server is still getting faster.</summary>
    private const double Gain = 1.1;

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
        return scores is [.. { Length: > 0 } earlier, double last] && last > earlier.Max() * Gain;
    }
}
