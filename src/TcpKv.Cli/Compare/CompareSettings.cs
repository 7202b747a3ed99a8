using System.ComponentModel;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

internal sealed class CompareSettings : WorkloadSettings
{
    [CommandOption("--Suite <NAMES>")]
    [Description("Kv (the default), Connections, Pipelining, Options, Latency, CoTcp, Overtaking, Ingest, Heartbeat, All of those, or Scale. Commas join several.")]
    public string[] Suite { get; init; } = [];

    [CommandOption("--Models <NAMES>")]
    [Description("The servers to start, such as MultiLoop,KestrelInline; or Textbook, All or None. A name given twice is compared with itself.")]
    public string[] Models { get; init; } = [];

    [CommandOption("--Target <NAME=HOST:PORT>")]
    [Description("Also measure a server that is already running. The load writes keys to it. May be repeated.")]
    public string[] Target { get; init; } = [];

    [CommandOption("--Output <DIR>")]
    [Description("Write report.html, results.json, results.csv, results.md and charts/ here.")]
    public string? Output { get; init; }

    [CommandOption("--Quick")]
    [Description("Fewer and shorter rounds, with wider intervals.")]
    public bool Quick { get; init; }

    [CommandOption("--Rounds <N>")]
    [Description("Turns that each contender gets on each workload. Default: the suite's own, 11 for Kv.")]
    public int? Rounds { get; init; }

    [CommandOption("--DurationSeconds <N>")]
    [Description("The length of a turn. Default: the suite's own, 1 for Kv.")]
    public double? DurationSeconds { get; init; }

    [CommandOption("--LatencyBudgetMs <N>")]
    [Description("The p99 within which the Latency suite finds each contender's highest rate.")]
    [DefaultValue(2.0)]
    public double LatencyBudgetMs { get; init; }

    [CommandOption("--Bombardier <PATH>")]
    [Description("The load generator of the Heartbeat suite. Default: the one on the PATH, or else tcpkv's own client.")]
    public string? Bombardier { get; init; }

    [CommandOption("--NoPinning")]
    [Description("Let servers and load share all cores, not half each. With --Models None they always do.")]
    public bool NoPinning { get; init; }

    [CommandOption("--NoWarmUp")]
    [Description("Measure servers from their first request.")]
    public bool NoWarmUp { get; init; }

    /// <summary>The names in a flag that may be repeated, and may hold several.</summary>
    public static string[] Names(string[] flag) =>
        [.. flag.SelectMany(list => list.Split(',', StringSplitOptions.TrimEntries | StringSplitOptions.RemoveEmptyEntries))];

    public override ValidationResult Validate() =>
        (Flag.Outside(Rounds, 1, 1000) ?? Flag.Outside(DurationSeconds, 0.01, 86_400) ?? Flag.Outside(LatencyBudgetMs, 0.001, 60_000)) is { } problem
            ? ValidationResult.Error(problem)
            : ValidationResult.Success();
}
