namespace TcpKv.Cli.Reports;

/// <summary>
/// All that a comparison measured, as saved in results.json. It holds each round's raw figures and no conclusion:
/// medians, ties and verdicts are worked out when a report is drawn.
/// </summary>
internal sealed record RunResults
{
    public const int CurrentVersion = 1;

    /// <summary>The fact of <see cref="Machine"/> that a report opens with.</summary>
    public const string ProcessorFact = "Processor";

    public int Version { get; init; } = CurrentVersion;

    public required string Command { get; init; }

    public required DateTimeOffset StartedAt { get; init; }

    public double ElapsedSeconds { get; set; }

    /// <summary>False while the run goes on, and for good if it was interrupted or killed.</summary>
    public bool Completed { get; set; }

    /// <summary>Why the run ended before its first round, if the first copy of a user's program was the cause.</summary>
    public string? Failure { get; set; }

    /// <summary>Facts about the machine, by the label under which they are shown.</summary>
    public OrderedDictionary<string, string> Machine { get; init; } = [];

    public List<string> Warnings { get; init; } = [];

    /// <summary>Every metric that a round names, so that the file explains itself.</summary>
    public List<Metric> Metrics { get; init; } = [];

    public required List<SuiteResult> Suites { get; init; }

    public Metric MetricOf(string key) => Metrics.First(metric => metric.Key == key);

    public IEnumerable<ScenarioResult> AllScenarios() => Suites.SelectMany(suite => suite.Scenarios);

    public IEnumerable<Entry> AllEntries() => AllScenarios().SelectMany(scenario => scenario.Entries);

    public void Declare(IEnumerable<Metric> metrics) =>
        Metrics.AddRange([.. metrics.Distinct().ExceptBy(Metrics.Select(known => known.Key), metric => metric.Key)]);
}

internal sealed record SuiteResult
{
    public required string Name { get; init; }

    public required string Description { get; init; }

    public List<string> Notes { get; init; } = [];

    public List<ScenarioResult> Scenarios { get; init; } = [];
}

/// <summary>One workload, and how each contender did on it.</summary>
internal sealed record ScenarioResult
{
    /// <summary>Unique in its suite, and the same from run to run, so that two runs can be matched.</summary>
    public required string Name { get; init; }

    public required string Description { get; init; }

    public SweepPoint? Sweep { get; init; }

    public Regime? Regime { get; init; }

    /// <summary>The requests a second that fell due, in service.</summary>
    public double? OfferedRate { get; init; }

    /// <summary>Whether this is the scenario that speaks for its sweep or suite in a summary.</summary>
    public bool Headline { get; init; }

    /// <summary>The key of the metric that orders the entries.</summary>
    public required string RankBy { get; set; }

    /// <summary>The name of the entry that the others are given as a ratio to.</summary>
    public string? Baseline { get; init; }

    /// <summary>The keys of the metrics that tables show.</summary>
    public required List<string> Columns { get; init; }

    /// <summary>The keys of the metrics that get a chart.</summary>
    public List<string> Charts { get; init; } = [];

    public List<string> Notes { get; init; } = [];

    public List<Entry> Entries { get; init; } = [];
}

/// <summary>Places a scenario on an axis. Scenarios with the same title are drawn as one set of lines.</summary>
internal sealed record SweepPoint(string Title, string Axis, double X);

/// <summary>How hard the servers are driven, in a comparison that has several such scenarios for one workload.</summary>
internal enum Regime
{
    Peak,

    /// <summary>At a rate that leaves the server mostly idle, on two cores or more. The verdict comes from this one.</summary>
    Service,

    /// <summary>As in service, but briefly and at other rates, for a chart.</summary>
    Curve,
}

/// <summary>What it takes to run a program as a contender does. The baseline of the verdict has the size 0.</summary>
internal sealed record Change(int Size, string Steps);

/// <summary>How many calls into an app ran on the thread that saw their I/O complete, and how many hopped to the thread pool.</summary>
internal sealed record ThreadCounts(long Loop, long Pool)
{
    public ThreadCounts Since(ThreadCounts? earlier) => new(Loop - (earlier?.Loop ?? 0), Pool - (earlier?.Pool ?? 0));
}

/// <summary>Where an app on TcpKv's transport ran its work.</summary>
/// <param name="Requests">HTTP requests.</param>
/// <param name="Completions">Completions of outbound sockets. Null if outbound polling was off.</param>
internal sealed record DispatchCounts(ThreadCounts Requests, ThreadCounts? Completions = null)
{
    public DispatchCounts Since(DispatchCounts? earlier) => new(Requests.Since(earlier?.Requests), Completions?.Since(earlier?.Completions));
}

/// <summary>All the requests of an entry's rounds, taken together.</summary>
/// <param name="Requests">The number of requests, including those that failed.</param>
/// <param name="Errors">The failed requests that <c>--MaxErrorPercent</c> let pass.</param>
/// <param name="Percentiles">The latencies, by metric key.</param>
internal sealed record Pooled(long Requests, long Errors, Dictionary<string, double> Percentiles)
{
    /// <summary>The requests that fell due under a fixed rate and were never sent. <see cref="Requests"/> leaves them out.</summary>
    public long Missed { get; init; }

    public double ErrorPercent() => 100.0 * Errors / Requests;
}

internal enum ContenderKind
{
    Model,
    Kestrel,
    Target,
}

internal sealed record Entry
{
    public required string Name { get; init; }

    public ContenderKind Kind { get; init; }

    /// <summary>The server's command line, or a target's address.</summary>
    public string? Server { get; init; }

    /// <summary>The name of the user's own program that it ran, which may be empty. Null for the tool's servers.</summary>
    public string? App { get; init; }

    /// <summary>What selects it in a program's configuration.</summary>
    public string? Setting { get; init; }

    /// <summary>Null for a contender that is never advised.</summary>
    public Change? Change { get; init; }

    public Pooled? Pooled { get; set; }

    public DispatchCounts? Dispatch { get; set; }

    /// <summary>Values by metric key. The entries of a scenario are paired by their position in this list.</summary>
    public List<Dictionary<string, double>> Rounds { get; init; } = [];

    public List<string> Notes { get; init; } = [];

    public string? Failure { get; set; }

    /// <summary>Why this system can't run the contender, which is not a failure.</summary>
    public string? Unavailable { get; set; }

    public bool Works() => Failure is null && Unavailable is null;

    public double[] Values(string metricKey) =>
        [.. Rounds.Where(round => round.ContainsKey(metricKey)).Select(round => round[metricKey])];
}
