namespace TcpKv.Cli.Reports;

internal enum Better
{
    Neither,
    Higher,
    Lower,
}

/// <summary>Something that a round measures.</summary>
/// <param name="Key">Its name in results.json and results.csv, which never changes.</param>
/// <param name="Label">Its name in a sentence or on a chart.</param>
/// <param name="Unit">Empty for a plain count.</param>
/// <param name="Better">Which direction is an improvement.</param>
/// <param name="Heading">A shorter name, for a column of a table.</param>
internal sealed record Metric(string Key, string Label, string Unit, Better Better, string? Heading = null);

/// <summary>The metrics that more than one suite measures.</summary>
internal static class Metrics
{
    public static readonly Metric Rate = new("requestsPerSecond", "throughput", "req/s", Better.Higher, "Rate");
    public static readonly Metric P50 = new("p50Microseconds", "p50 latency", "µs", Better.Lower, "p50");
    public static readonly Metric P90 = new("p90Microseconds", "p90 latency", "µs", Better.Lower, "p90");
    public static readonly Metric P99 = new("p99Microseconds", "p99 latency", "µs", Better.Lower, "p99");
    public static readonly Metric P999 = new("p999Microseconds", "p99.9 latency", "µs", Better.Lower, "p99.9");

    public static readonly (Metric Metric, double Percentile)[] Percentiles = [(P50, 50), (P90, 90), (P99, 99), (P999, 99.9)];

    public static readonly Metric CpuPerRequest =
        new("serverCpuMicrosecondsPerRequest", "server CPU per request", "µs", Better.Lower, "CPU/req");

    public static readonly Metric Cores = new("serverCores", "server CPU", "cores", Better.Lower, "CPU");

    /// <summary>What a user's program uses with no load. In a round that has it, the other figures of CPU are what the load added to it.</summary>
    public static readonly Metric IdleCores = new("idleCores", "server CPU with no load", "cores", Better.Neither, "Idle");

    public static readonly Metric CpuPerRun = new("serverCpuMillisecondsPerRun", "server CPU per run", "ms", Better.Lower, "CPU/run");
    public static readonly Metric RunTime = new("runSeconds", "time for a run", "s", Better.Lower, "Time");

    /// <summary>The figures from which <see cref="IdleCores"/> is taken out.</summary>
    public static readonly Metric[] CpuOfLoad = [CpuPerRequest, CpuPerRun, Cores];

    public static readonly Metric Interrupts =
        new("interruptMicrosecondsPerRequest", "the machine's interrupt time per request", "µs", Better.Lower, "IRQ/req");

    public static readonly Metric Memory = new("residentMegabytes", "resident memory", "MB", Better.Lower, "Memory");
    public static readonly Metric Threads = new("threads", "threads", "", Better.Neither, "Threads");
    public static readonly Metric Unserved = new("unservedClients", "clients never served", "", Better.Lower, "Unserved");
    public static readonly Metric IdleCpuPercent = new("idleCpuPercent", "CPU while idle", "% of a core", Better.Neither, "Idle CPU");
    public static readonly Metric ServerBusy = new("serverBusyPercent", "use of the server's cores", "%", Better.Neither);
    public static readonly Metric LoadBusy = new("loadBusyPercent", "use of the load client's cores", "%", Better.Neither);
    public static readonly Metric OtherLoad = new("otherLoadPercent", "other load on the machine", "%", Better.Neither);
}

/// <summary>What one contender did in one round.</summary>
internal sealed class Reading : Dictionary<Metric, double>
{
    /// <summary>The form in which a round is saved. A quotient by zero is not a measurement, and is left out.</summary>
    public Dictionary<string, double> ByKey() =>
        this.Where(pair => double.IsFinite(pair.Value)).ToDictionary(pair => pair.Key.Key, pair => Math.Round(pair.Value, 6));
}
