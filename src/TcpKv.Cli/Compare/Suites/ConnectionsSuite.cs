using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using TcpKv.Wire;

namespace TcpKv.Cli.Compare;

internal sealed class ConnectionsSuite : Suite
{
    public override string Name => "Connections";

    public override string Description =>
        "From one connection to thousands: busy, arriving all at once, and idle. The 255-byte workloads follow Anjan Roy's \"Speaking TCP\" (tseep).";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Workload workload = WorkloadOf(new Workload(), run);
        IReadOnlyList<Contender> contenders = run.ModelsAndTargets(Contenders.OnePerDesign);
        Schedule schedule = run.ScheduleOf(new(4, 0.35));
        int? given = run.Settings.Connections;

        foreach (int connections in Points(given, 1, 16, 256, 2048, 8192))
        {
            yield return Scenario.Of(Wording.Count(connections, "connection"), new LoadTrial(workload with { Connections = connections }), contenders, schedule) with
            {
                Sweep = new SweepPoint("Busy connections", "Connections", connections),
                Headline = connections == 8192,
                Charts = [Metrics.Rate, Metrics.CpuPerRequest, Metrics.P99, Metrics.Memory],
            };
        }

        // The store keeps what the earlier workloads wrote, so from here on resident memory says little.
        var tseep = new Workload { Connections = given ?? 16, Keys = 1000, KeyBytes = KvFrame.MaxKeyBytes, ValueBytes = KvFrame.MaxValueBytes, Threads = workload.Threads };
        yield return Scenario.Of("Keys and values of 255 bytes", new LoadTrial(tseep), contenders, schedule) with
        {
            Columns = [Metrics.Rate, Metrics.P50, Metrics.P99, Metrics.CpuPerRequest],
        };

        foreach (int clients in Points(given, 1024, 2048, 4096, 8192))
        {
            yield return Scenario.Of($"{Wording.Count(clients, "client")} arriving", new ArrivalTrial(clients), contenders, run.ScheduleOf(new(3, 0))) with
            {
                Sweep = new SweepPoint("A crowd arriving", "Clients", clients),
                Headline = clients == 8192,
                RankBy = ArrivalTrial.Time,
                Columns = [ArrivalTrial.Time, ArrivalTrial.CpuPerClient, Metrics.Threads],
                Charts = [ArrivalTrial.Time, ArrivalTrial.CpuPerClient],
            };
        }

        yield return Scenario.Of("Idle connections", new IdleTrial(given ?? 8000), run.Models(Contenders.OnePerDesign), run.ScheduleOf(new(3, 0))) with
        {
            RankBy = IdleTrial.Bytes,
            Columns = [IdleTrial.Bytes, IdleTrial.Threads, Metrics.Memory, Metrics.Threads],
            Charts = [IdleTrial.Bytes],
        };
    }
}
