using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class HeartbeatSuite : Suite
{
    public override string Name => "Heartbeat";

    public override string Description =>
        "HTTP heartbeats from devices. Here Kestrel is an ASP.NET Core endpoint on Kestrel's own HTTP stack, with the same device table. "
        + "It follows Ali Khalili's \"How to Build a High-Performance TCP Server from Scratch\".";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Workload workload = WorkloadOf(new Workload { Protocol = LoadProtocol.Heartbeat }, run);
        return from keepAlive in Points(workload.KeepAlive ? true : (bool?)null, false, true)
               from connections in Points(run.Settings.Connections, 1, 16, 32, 128, 256)
               select Point(workload with { Connections = connections, KeepAlive = keepAlive }, run);
    }

    public override Task RunAsync(CompareRun run, SuiteResult result, CancellationToken cancellation)
    {
        result.Notes.Add(BombardierOf(run) is not null
            ? "The load came from Bombardier."
            : "The load came from tcpkv's own client. For the published experiment's, install Bombardier "
                + "(go install github.com/codesenberg/bombardier@v1.2.6), put it on the PATH or give --Bombardier PATH, and leave out --Keys, --Rate and the like.");
        return base.RunAsync(run, result, cancellation);
    }

    /// <summary>Null if there is none, or the flags describe a workload that only the tool's own client can make.</summary>
    private static string? BombardierOf(CompareRun run)
    {
        bool fits = run.Settings is { Keys: null, Rate: null, Pipeline: null, Workers: null, BusyEvery: null, ConnectRate: null, UsesTls: false, LoadVia: [] };
        return fits ? BombardierTrial.Find(run.Settings.Bombardier)
            : run.Settings.Bombardier is null ? null
            : throw CliException.Usage("--Bombardier takes its workload from --Connections and --KeepAlive alone.");
    }

    private static Scenario Point(Workload workload, CompareRun run)
    {
        Trial trial = new LoadTrial(workload);
        if (BombardierOf(run) is { } bombardier)
            trial = new BombardierTrial(bombardier, workload.Connections, workload.KeepAlive, warmUp: trial);

        // Beside other suites, a target's address is that of its KV port.
        Contender[] usual = [Contenders.Auto, Contenders.Kestrel, Contenders.KestrelInline];
        var contenders = (run.Suites.Count == 1 ? run.ModelsAndTargets(usual) : run.Models(usual))
            .Select(contender => contender.With(contender.Name, "--HeartbeatKeepAlive", workload.KeepAlive ? "true" : "false"));
        string title = workload.KeepAlive ? "Kept alive" : "A new connection per request";
        return Scenario.Of($"{title}, {workload.Connections} at a time", trial, contenders, run.ScheduleOf(trial is LoadTrial ? new(6, 0.4) : new(3, 1))) with
        {
            Sweep = new SweepPoint(title, "Connections", workload.Connections),
            Headline = workload.Connections == 32,
        };
    }
}
