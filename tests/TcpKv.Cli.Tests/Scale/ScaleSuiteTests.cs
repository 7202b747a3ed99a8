using TcpKv.Cli.Compare;
using TcpKv.Cli.Hold;
using TcpKv.Cli.Reports;
using TcpKv.Cli.Tests.Load;

namespace TcpKv.Cli.Tests.Scale;

public sealed class ScaleSuiteTests
{
    [Fact]
    public void The_suite_reports_every_figure_for_a_contender_that_holds_all()
    {
        using var tool = new ToolRun("compare --Suite Scale --Models Auto --Connections 200 --DurationSeconds 0.3 --NoWarmUp --NoPinning --Output FOLDER");

        tool.Expect(0);
        RunResults results = ResultsFile.Load(ResultsFile.Locate(tool.Folder));
        Dictionary<string, double> figures = Assert.Single(Assert.Single(results.AllEntries()).Rounds);
        Assert.Equal(200, figures[ScaleTrial.Held.Key]);

        // The bounds are wide, and catch a figure in the wrong unit.
        Assert.All([ScaleTrial.ConnectTime, ScaleTrial.StormTime], time => Assert.InRange(figures[time.Key], 0.001, results.ElapsedSeconds));
        Assert.InRange(figures[Metrics.P99.Key], 10, results.ElapsedSeconds * 1e6);
        Assert.InRange(figures[Metrics.Threads.Key], 2, 199);
        Assert.InRange(figures[Metrics.Memory.Key], 10, 1000);
    }

    [Fact]
    public async Task Several_processes_add_up_and_a_contender_that_falls_short_gives_its_number_and_cause()
    {
        using var cluster = new ScaleCluster();
        Contender limited = Cli.Compare.Contenders.Auto.With("Limited", "--MaxConnections", "20");
        var plan = new ScalePlan(Connections: 41, Pairs: 2, Rate: 41) { ConnectTimeoutSeconds = 2 };
        await cluster.StartAsync(limited, plan, holdSeconds: 1, CorePlan.Shared, default);

        HoldResult result = await cluster.RunAsync(HoldPhase.Establish, default);

        Assert.Equal((41, 40), (result.Connections, result.Established));
        Assert.Matches("^MaxConnections.* reached$", cluster.Refusal);
    }

    [Theory]
    [InlineData(100_000, 20_000, 6)]
    [InlineData(19_000, 20_000, 1)]
    [InlineData(19_001, 20_000, 2)]
    [InlineData(100_000, 1_048_576, 1)]
    public void It_starts_as_few_processes_as_the_open_file_limit_allows(int connections, long openFiles, int pairs)
    {
        var plan = ScalePlan.For(new CompareSettings { Connections = connections }, CorePlan.Shared, openFiles);

        Assert.Equal(pairs, plan.Pairs);
        Assert.Equal(connections, Enumerable.Range(0, pairs).Sum(pair => int.Parse(plan.ClientArguments(pair)[1], provider: null)));
    }

    [Fact]
    public void A_workload_flag_that_the_suite_cannot_use_is_refused()
    {
        using var tool = new ToolRun("compare --Suite Scale --Connections 10 --Pipeline 8");

        tool.Expect(2, "The Scale suite");
    }

    [Fact]
    public void A_limit_that_would_need_hundreds_of_processes_is_refused() =>
        Assert.Contains("ulimit -n 101000", Assert.Throws<CliException>(() => ScalePlan.For(new CompareSettings(), CorePlan.Shared, openFiles: 1024)).Message);
}
