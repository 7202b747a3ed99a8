using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class OvertakingSuite : Suite
{
    public override string Name => "Overtaking";

    public override string Description =>
        "Small reads on a CoTCP connection that also carries 1 MiB values. If they had to wait for those, "
        + "they would take as long as a large value does.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        if (run.Settings.DescribesWorkload)
            throw CliException.Usage($"The {Name} suite has a fixed workload. Leave --Suite out to describe one of your own.");

        return
        [
            Point("Small reads alone", new OvertakingTrial(largeReads: 0, largeWrites: 0), run) with { Columns = [Metrics.P99, Metrics.P50, Metrics.Rate] },
            Point("Beside large reads", new OvertakingTrial(largeReads: 4, largeWrites: 0), run),
            Point("Beside large writes", new OvertakingTrial(largeReads: 0, largeWrites: 4), run),
        ];
    }

    private static Scenario Point(string name, Trial trial, CompareRun run) =>
        Scenario.Of(name, trial, run.ModelsAndTargets(Contenders.OnePerDesign), run.ScheduleOf(new(5, 0.5))) with
        {
            RankBy = Metrics.P99,
            Columns = [Metrics.P99, Metrics.P50, Metrics.Rate, OvertakingTrial.LargeP50, OvertakingTrial.LargeRate],
            Charts = [Metrics.P99],
        };
}
