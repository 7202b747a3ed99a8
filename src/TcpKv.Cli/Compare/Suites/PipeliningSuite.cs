using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class PipeliningSuite : Suite
{
    public override string Name => "Pipelining";

    public override string Description => "Requests sent in batches. The deeper the batch, the less the system calls count, and the more the parser and the store.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Workload workload = WorkloadOf(new Workload { Connections = 64 }, run);
        return Points(run.Settings.Pipeline, 1, 8, 32, 128).Select(depth => Scenario.Of(
            $"Pipeline of {depth}", new LoadTrial(workload with { Pipeline = depth }), run.ModelsAndTargets(Contenders.OnePerDesign), run.ScheduleOf(new(6, 0.3))) with
        {
            Sweep = new SweepPoint("Pipeline depth", "Requests per batch", depth),
            Headline = depth == 32,
        });
    }
}
