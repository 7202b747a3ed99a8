using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class CoTcpSuite : Suite
{
    public override string Name => "CoTcp";

    public override string Description =>
        "Workers that share a few connections, one request at a time on each (KV) or all at once (CoTCP). "
        + "It follows Doan Phi Hung et al., \"CoTCP – A New Approach to The Concurrent TCP\".";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Refuse(nameof(Workload.Pipeline), run.Settings.Pipeline is not null);

        // Writes alone, because reads need the keys written first, which a delay would make take minutes.
        Workload workload = WorkloadOf(new Workload { Protocol = LoadProtocol.CoTcp, Workers = 500, ReadShare = 0, Keys = 1000, KeyBytes = 4, ValueBytes = 10 }, run);
        if ((workload with { Protocol = LoadProtocol.Kv }).Problem() is { } problem)
            throw CliException.Usage(problem);

        return from delayMs in (int[])[0, 10, 100]
               from connections in Points(run.Settings.Connections, 1, 10, 100, 500)
               select Point(workload with { Connections = connections }, delayMs, run);
    }

    private static Scenario Point(Workload workload, int delayMs, CompareRun run)
    {
        List<RowPlan> rows =
        [
            .. from model in run.Models([Contenders.Auto])
               from way in new[] { (Protocol: LoadProtocol.Kv, Name: "KV"), (Protocol: LoadProtocol.CoTcp, Name: "CoTCP") }
               select new RowPlan(model.With(model.Name, "--ResponseDelayMs", $"{delayMs}"), new LoadTrial(workload with { Protocol = way.Protocol }))
               {
                   Name = $"{way.Name} on {model.Name}",
               },
        ];
        string delay = delayMs == 0 ? "No delay" : $"Replies delayed by {delayMs} ms";
        string ideal = delayMs == 0 ? "" : $" The ideal is {Wording.Number(Math.Round(workload.Workers!.Value * 1000.0 / delayMs))} req/s.";
        return new Scenario($"{delay}, {Wording.Count(workload.Connections, "connection")}", $"{workload.Describe()}; and the same on KV.{ideal}", rows, run.ScheduleOf(new(3, 0.4)))
        {
            Sweep = new SweepPoint(delay, "Connections", workload.Connections),
            RankBy = Metrics.Rate,
            Columns = [Metrics.Rate, Metrics.P50, Metrics.P99, Metrics.CpuPerRequest],
            Charts = [Metrics.Rate],
        };
    }
}
