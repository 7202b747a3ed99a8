using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Compare.Contenders;

namespace TcpKv.Cli.Compare;

internal sealed class OptionsSuite : Suite
{
    private const int BalancedLoops = 4;

    public override string Name => "Options";

    public override string Description => "What each of the server's tuning options is worth. Each table has contenders of its own, whatever --Models says.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Workload workload = WorkloadOf(new Workload { Connections = 256 }, run);
        Schedule schedule = run.ScheduleOf(new(6, 0.4));

        yield return Scenario.Of("Inline completions", new LoadTrial(workload), [EventLoop, EventLoopInline, Kestrel, KestrelInline], schedule);

        // Pooling is at work only when connections come and go.
        var churn = new Workload { Protocol = LoadProtocol.Heartbeat, Connections = 32, Threads = workload.Threads };
        Contender[] pooling = [EventLoop, EventLoop.With("EventLoop, no pooling", "--SocketPooling", "false"), EventLoopInline];
        yield return Scenario.Of("Socket pooling", new LoadTrial(churn), pooling, schedule);

        var loops = new[] { 1, 2, 4, run.Cores.ServerCount }.Distinct().Order()
            .Select(count => MultiLoop.With($"MultiLoop, {Wording.Count(count, "loop")}", "--Loops", $"{count}"));
        yield return Scenario.Of("Number of loops", new LoadTrial(workload), loops, schedule);

        var skewed = new Workload { Connections = 64, BusyEvery = BalancedLoops, ConnectRate = 100, Keys = 1000, Threads = workload.Threads };
        var balancers = ((string[])["RoundRobin", "LeastLoaded"]).Select(name => MultiLoop.With(name, "--Loops", $"{BalancedLoops}", "--Balancer", name));
        Scenario balancer = Scenario.Of("Balancer", new BalancerTrial(skewed), balancers, schedule);
        yield return balancer with
        {
            Description = $"MultiLoop with {BalancedLoops} loops, where an even spread is {100 / BalancedLoops}%. "
                + $"It raises the rate only if each loop has a core. {balancer.Description}",
            RankBy = BalancerTrial.BusiestLoop,
            Columns = [BalancerTrial.BusiestLoop, Metrics.Rate, Metrics.P99, Metrics.CpuPerRequest],
            Charts = [BalancerTrial.BusiestLoop, Metrics.Rate],
        };
    }
}
