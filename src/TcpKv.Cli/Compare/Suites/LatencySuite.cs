using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class LatencySuite : Suite
{
    /// <summary>A server that answers less of the offered load than this has fallen behind.</summary>
    private const double KeepingUp = 0.95;

    /// <summary>How far up the ladder most machines get, for the estimate.</summary>
    private const int UsualSteps = 6;

    private static readonly double[] RatesPerCore = [10e3, 20e3, 40e3, 60e3, 80e3, 120e3, 160e3, 240e3, 320e3, 480e3, 640e3];
    private static readonly Metric Sustained = new("sustainedRequestsPerSecond", "rate within the budget", "req/s", Better.Higher, "Highest rate");

    public override string Name => "Latency";

    public override string Description =>
        "Requests go out on a schedule and are timed from when they were due, so a stall counts against every request that it held up. "
        + "The load rises until no contender keeps up.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Refuse(nameof(Workload.Workers), run.Settings.Workers is not null);
        Workload workload = WorkloadOf(new Workload { Connections = 64 }, run);
        return Points(run.Settings.Rate, [.. RatesPerCore.Select(rate => rate * run.Cores.ServerCount)]).Select(rate => Scenario.Of(
            $"{Wording.Number(rate)} req/s offered", new LoadTrial(workload with { Rate = rate }), run.ModelsAndTargets([.. Contenders.OnePerDesign, Contenders.KestrelNoSpinning]), run.ScheduleOf(new(4, 0.4))) with
        {
            Sweep = new SweepPoint("Latency under a fixed load", "Offered req/s", rate),
            RankBy = Metrics.P99,
            Columns = [Metrics.Rate, Metrics.P50, Metrics.P99, Metrics.P999, Metrics.CpuPerRequest],
            Charts = [Metrics.P50, Metrics.P99, Metrics.P999, Metrics.Rate],
        });
    }

    public override TimeSpan Estimate(CompareRun run) => Estimate(Plan(run).Take(UsualSteps), run);

    public override async Task RunAsync(CompareRun run, SuiteResult result, CancellationToken cancellation)
    {
        await base.RunAsync(run, result, cancellation);
        if (result.Scenarios.Count > 1)
        {
            run.Results.Declare([Sustained]);
            result.Scenarios.Insert(0, WithinBudget(result.Scenarios, run.Settings.LatencyBudgetMs));
        }
    }

    /// <summary>For each contender and round, the highest step at which it kept up within the budget.</summary>
    internal static ScenarioResult WithinBudget(List<ScenarioResult> steps, double budgetMs)
    {
        Entry Summarize(Entry first, int row) => first with
        {
            Notes = [],
            Pooled = null,
            Failure = steps.Select(step => step.Entries[row].Failure).FirstOrDefault(failure => failure is not null),
            Rounds = [.. first.Rounds.Select((_, round) => new Reading { [Sustained] = steps.Max(step => RateHeld(step, row, round)) }.ByKey())],
        };

        double RateHeld(ScenarioResult step, int row, int round) =>
            step.Entries[row].Rounds.ElementAtOrDefault(round) is { } figures
            && !Ranking.LeftClientsUnserved(step.Entries[row])
            && figures[Metrics.Rate.Key] >= KeepingUp * step.Sweep!.X
            && figures[Metrics.P99.Key] <= budgetMs * 1000
                ? step.Sweep.X
                : 0;

        return new ScenarioResult
        {
            Name = $"Highest rate with p99 within {Wording.Number(budgetMs)} ms",
            Description = $"The highest step of the load at which a contender kept up within the budget; 0 if there was none. The first step: {steps[0].Description}",
            Headline = true,
            RankBy = Sustained.Key,
            Baseline = steps[0].Baseline,
            Columns = [Sustained.Key],
            Charts = [Sustained.Key],
            Entries = [.. steps[0].Entries.Select(Summarize)],
        };
    }

    protected override bool GoesOnAfter(ScenarioResult scenario) =>
        scenario.Entries.Exists(entry => entry.Works() && entry.Estimate(Metrics.Rate)?.Median >= KeepingUp * scenario.Sweep!.X);
}
