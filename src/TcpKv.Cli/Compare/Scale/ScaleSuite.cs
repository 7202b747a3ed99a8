using TcpKv.Cli.Reports;
using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Compare;

/// <summary>Holds very many connections against each contender, each doing a checked operation now and then.</summary>
internal sealed class ScaleSuite : Suite
{
    private const double LongHoldSeconds = 60;
    private const double ShortHoldSeconds = 10;
    private const double QuickHoldSeconds = 2;

    private static readonly Metric[] Columns =
    [
        ScaleTrial.Held, ScaleTrial.ConnectTime, Metrics.P99, ScaleTrial.Cpu, Metrics.Threads, ScaleTrial.Bytes, ScaleTrial.KernelBytes, ScaleTrial.StormTime,
    ];

    private static readonly Metric[] Charts = [ScaleTrial.Bytes, ScaleTrial.Cpu, Metrics.P99, ScaleTrial.StormTime];

    public override string Name => "Scale";

    public override string Description => "What it takes to hold very many connections, and to get them all back after they drop at once.";

    /// <summary>This suite has no slices and no rounds, so it has no scenario to plan.</summary>
    public override IEnumerable<Scenario> Plan(CompareRun run) => [];

    public override TimeSpan Estimate(CompareRun run)
    {
        ScalePlan plan = PlanOf(run);
        return TimeSpan.FromSeconds(ContendersOf(run).Sum(contender => HoldSeconds(run, contender) + 5 + plan.Pairs + (plan.Connections / 3000.0)));
    }

    public override async Task RunAsync(CompareRun run, SuiteResult result, CancellationToken cancellation)
    {
        ScalePlan plan = PlanOf(run);
        IReadOnlyList<Contender> contenders = ContendersOf(run);
        var scenario = new ScenarioResult
        {
            Name = Count(plan.Connections, "connection"),
            Description = $"Each has a key of its own. Together they make {Number(plan.Rate)} checked operations a second, a third of them reads.",
            Headline = true,
            RankBy = ScaleTrial.Bytes.Key,
            Baseline = Contenders.Kestrel.Name,
            Columns = [.. Columns.Select(metric => metric.Key)],
            Charts = [.. Charts.Select(metric => metric.Key)],
            Notes = [.. Notes(run, plan, contenders)],
        };
        run.Results.Declare(Columns);
        result.Scenarios.Add(scenario);

        foreach (Contender contender in contenders)
        {
            var entry = new Entry { Name = contender.Name, Kind = contender.Kind, Server = contender.ToString() };
            await new ScaleTrial(run, plan, contender, entry, HoldSeconds(run, contender)).RunAsync(cancellation);
            scenario.Entries.Add(entry);
            run.Save();
        }
    }

    private static ScalePlan PlanOf(CompareRun run) => ScalePlan.For(run.Settings, run.Cores, KernelFiles.OpenFileLimit());

    private static IReadOnlyList<Contender> ContendersOf(CompareRun run) => run.Models([Contenders.Auto, .. Contenders.Production]);

    private static double HoldSeconds(CompareRun run, Contender contender) =>
        run.Settings.DurationSeconds ?? (run.Settings.Quick ? QuickHoldSeconds : contender == Contenders.Auto ? LongHoldSeconds : ShortHoldSeconds);

    private static IEnumerable<string> Notes(CompareRun run, ScalePlan plan, IReadOnlyList<Contender> contenders)
    {
        if (plan.Pairs > 1)
        {
            yield return $"The open-file limit doesn't allow so many in one process, so each contender ran as {plan.Pairs} server processes, "
                + "each with a client process. CPU and threads are their sums.";
        }

        if (plan.Rate < plan.Connections)
        {
            yield return $"Each connection does an operation every {Number(plan.Connections / plan.Rate)} s, not every second"
                + (run.Settings.Rate is null ? $", so that these cores can carry every contender. --Rate {plan.Connections} tries the full rate." : ".");
        }

        var holds = contenders.GroupBy(contender => HoldSeconds(run, contender)).ToList();
        yield return holds is [var longer, var shorter]
            ? $"They were held for {Number(longer.Key)} s against {List(longer.Select(one => one.Name))}, and {Number(shorter.Key)} s against {List(shorter.Select(one => one.Name))}."
            : $"They were held for {Number(holds[0].Key)} s.";
        if (contenders.Contains(Contenders.ThreadPerConnection) && plan.Connections > ScalePlan.MaxThreads)
            yield return $"ThreadPerConnection was allowed {Number(ScalePlan.MaxThreads)} threads in all, so that it can't exhaust the machine's.";
        yield return "Server memory is the growth since each process started, its keys and compiled code included. "
            + "Kernel memory is the whole machine's growth, so it covers both ends of a connection.";
    }
}
