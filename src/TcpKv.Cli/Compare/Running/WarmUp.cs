using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Decides when a new server's figures have settled.</summary>
/// <remarks>
/// The runtime compiles hot code in stages, and starts each stage only after a pause in new code, which can be a second.
/// So servers warm up in short slices, one after another: the pauses pass while the others have theirs.
/// </remarks>
internal sealed class WarmUp
{
    public const int MinSlices = 5;
    public const int MaxSlices = 10;

    /// <summary>An app on EF Core or MVC has thousands of methods to optimize, and its rate can stand still while the compiler works.</summary>
    public const int MaxSlicesWhileCompiling = 25;

    /// <summary>A slice that beats all before it by this much shows that the server is still getting faster.</summary>
    private const double Gain = 1.1;

    /// <summary>One slice without a gain may be the one in which the compiler ran.</summary>
    private const int SlicesWithoutGain = 2;

    public static readonly TimeSpan Slice = TimeSpan.FromSeconds(0.2);

    /// <summary>The least time from one of a server's slices to its next.</summary>
    public static readonly TimeSpan Interval = TimeSpan.FromSeconds(1.1);

    /// <summary>A user's client sets its own length, and two runs that take this long together are enough.</summary>
    private const double EnoughRunSeconds = 6;

    /// <summary>An app that is warm still compiles a method now and then, but for less than this over <see cref="SlicesWithoutGain"/> slices.</summary>
    private static readonly TimeSpan LeastCompilation = TimeSpan.FromMilliseconds(100);

    private readonly List<Reading> _slices = [];
    private readonly List<TimeSpan> _compilation = [];

    public bool HasSettled => (_slices.Count >= MinSlices && !IsCompiling && !Gained(Metrics.Rate) && !Gained(Metrics.CpuPerRequest) && !Gained(Metrics.CpuPerRun))
        || (_slices.Count > 1 && _slices.Sum(slice => slice.GetValueOrDefault(Metrics.RunTime)) >= EnoughRunSeconds);

    public bool IsOver => HasSettled || _slices.Count >= (IsCompiling ? MaxSlicesWhileCompiling : MaxSlices);

    private bool IsCompiling => _compilation.Count > SlicesWithoutGain && _compilation[^1] - _compilation[^(SlicesWithoutGain + 1)] > LeastCompilation;

    /// <summary>The longest that a warm-up takes. Each slice also waits for its last replies.</summary>
    public static double MostSeconds(int servers, bool areApps, double waitSeconds) =>
        (areApps ? MaxSlicesWhileCompiling : MaxSlices) * Math.Max(Interval.TotalSeconds, servers * ((Slice.TotalSeconds * 1.3) + waitSeconds));

    /// <param name="slice">What the slice measured.</param>
    /// <param name="compilation">The server's time in the compiler so far, or zero if that can't be seen.</param>
    public void Add(Reading slice, TimeSpan compilation = default)
    {
        _slices.Add(slice);
        _compilation.Add(compilation);
    }

    private bool Gained(Metric metric)
    {
        double[] scores = [.. _slices.Where(slice => slice.ContainsKey(metric)).Select(slice => metric.Better == Better.Higher ? slice[metric] : 1 / slice[metric])];
        return scores.Length > SlicesWithoutGain && scores[^SlicesWithoutGain..].Max() > scores[..^SlicesWithoutGain].Max() * Gain;
    }
}
