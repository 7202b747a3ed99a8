using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>One workload on every production model and both Kestrels: the Kv suite, or whatever the user's flags make of it.</summary>
internal sealed class WorkloadSuite(LoadProtocol protocol) : Suite
{
    public override string Name => protocol == LoadProtocol.Kv ? "Kv" : "Custom";

    public override string Description => protocol == LoadProtocol.Heartbeat
        ? "TcpKv's HTTP parser on each I/O model, against an ASP.NET Core endpoint on the same device table."
        : protocol is LoadProtocol.Script or LoadProtocol.Http ? "Your own server. Every reply is checked."
        : "The same handler on each of TcpKv's I/O models and on Kestrel. Every reply is checked.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Workload workload = WorkloadOf(new Workload { Protocol = protocol, Connections = 256 }, run);
        string[] options = workload.KeepAlive ? ["--HeartbeatKeepAlive", "true"]
            : workload is { Protocol: LoadProtocol.Ingest, Window: 1 } ? ["--AckIntervalMs", "0"]
            : [];
        var field = run.Field(Contenders.Production).Select(contender => contender.With(contender.Name, options));
        string name = run.Settings.DescribesWorkload ? "Your workload" : "Reads and writes on 256 connections";
        yield return Scenario.Of(name, new LoadTrial(workload), field, run.ScheduleOf(new(13, 1), quick: new(6, 0.4))) with
        {
            Headline = true,

            // Under a fixed load, all that keep up have the same rate.
            RankBy = workload.Rate is null ? null : Metrics.P99,
            Charts = [Metrics.CpuPerRequest, Metrics.Rate, Metrics.P99, Metrics.Memory],
        };
    }
}
