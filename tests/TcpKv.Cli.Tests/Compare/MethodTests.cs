using System.Net;
using TcpKv.Cli.Compare;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>The decisions that a run makes from its figures.</summary>
public class MethodTests
{
    [Theory]
    [InlineData(5, new double[] { 100, 100, 100, 100, 100, 100 })]
    [InlineData(7, new double[] { 10, 20, 40, 80, 100, 104, 104, 104 })]
    [InlineData(8, new double[] { 36, 34, 17, 50, 25, 80, 78, 82, 80 })]
    [InlineData(WarmUp.MaxSlices, new double[] { 1, 2, 4, 8, 16, 32, 64, 128, 256, 512 })]
    public void Warm_up_lasts_until_the_server_stops_getting_faster(int expected, double[] rates)
    {
        var warmUp = new WarmUp();
        int slices = 0;
        while (!warmUp.IsOver)
            warmUp.Add(new Reading { [Metrics.Rate] = rates[slices++] });

        Assert.Equal((expected, expected < WarmUp.MaxSlices), (slices, warmUp.HasSettled));
    }

    [Theory, InlineData(0, WarmUp.MinSlices), InlineData(12, 14), InlineData(1000, WarmUp.MaxSlicesWhileCompiling)]
    public void Warm_up_lasts_while_the_compiler_works_even_if_the_rate_stands_still(int busySlices, int expected)
    {
        var warmUp = new WarmUp();
        int slices = 0;
        while (!warmUp.IsOver)
            warmUp.Add(new Reading { [Metrics.Rate] = 100 }, TimeSpan.FromSeconds(0.3 * Math.Min(++slices, busySlices)));

        Assert.Equal(expected, slices);
    }

    [SkippableTheory, InlineData(true), InlineData(false)]
    public async Task The_compiler_is_hurried_for_a_warm_up_but_not_where_its_memory_would_be_measured(bool warmsUp)
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It reads /proc.");
        using var testbed = new Testbed(IPAddress.Loopback, Wait.Limit);
        Contender stub = new App("", ["sh", Fixture("stub-server.sh"), "{port}"]).On(Cli.Compare.Contenders.EventLoop);

        using var server = await testbed.StartAsync(stub, warmsUp ? new LoadTrial(new Workload()) : new IdleTrial(1), default);

        // A process shows no variables for a moment while it runs exec.
        string[] variables = [];
        Wait.Until(() => (variables = File.ReadAllText($"/proc/{server.Process!.Id}/environ").Split('\0')).Contains("TcpServer__Model=EventLoop"), "its variables");
        Assert.Equal(warmsUp, variables.Contains("DOTNET_TC_DelaySingleProcMultiplier=1"));
    }

    [Fact]
    public async Task A_server_is_warmed_up_before_its_first_round_and_those_requests_are_not_counted()
    {
        using var folder = new TempFolder();

        (int status, string output) = await ToolAsync(
            "compare", "--Models", "EventLoop", "--Regime", "Service", "--Rate", "100", "--Connections", "1", "--Keys", "10",
            "--NoPinning", "--Rounds", "1", "--DurationSeconds", "0.2", "--Output", folder.Path);

        Assert.True(status == 0, output);
        Assert.Contains("warming up EventLoop", output);
        RunResults results = ResultsFile.Load(folder.File(ResultsFile.Name));
        Assert.True(results.ElapsedSeconds >= (WarmUp.MinSlices - 1) * WarmUp.Interval.TotalSeconds, output);

        // About 20 requests fall due in the round. The warm-up, at full speed, makes thousands.
        Assert.InRange(results.AllEntries().Single().Pooled!.Requests, 1, 60);
    }

    [Theory]
    [InlineData(60, true, "requestsPerSecond")]
    [InlineData(99, true, "serverCpuMicrosecondsPerRequest")]
    [InlineData(99, false, "requestsPerSecond")]
    public void A_saturated_client_moves_the_ranking_to_server_CPU_if_all_have_it(double loadBusy, bool allHaveCpu, string expected)
    {
        ScenarioResult scenario = Run(Steady("a", 100), Steady("b", 50)).AllScenarios().Single();
        scenario.Entries[0].Rounds.ForEach(round => round[Metrics.LoadBusy.Key] = loadBusy);
        foreach (var round in scenario.Entries.Take(allHaveCpu ? 2 : 1).SelectMany(entry => entry.Rounds))
            round[Metrics.CpuPerRequest.Key] = 9;

        RunConditions.ChooseRanking(scenario);

        Assert.Equal(expected, scenario.RankBy);
    }

    [Theory]
    [InlineData(2000, 500, 2000)]
    [InlineData(2000, 1500, 1000)]
    [InlineData(1500, 500, 1000)]
    public void A_step_counts_only_if_the_server_kept_up_within_the_budget(double rate, double p99, double expected)
    {
        ScenarioResult summary = LatencySuite.WithinBudget([Step(1000, rate: 1000, p99: 100), Step(2000, rate, p99)], budgetMs: 1);

        Assert.Equal([expected], summary.Entries.Single().Values(summary.RankBy));

        static ScenarioResult Step(double offered, double rate, double p99) =>
            Run(new Entry { Name = "a", Rounds = [new Reading { [Metrics.Rate] = rate, [Metrics.P99] = p99 }.ByKey()] }).AllScenarios().Single()
                with
            { Sweep = new SweepPoint("Latency", "Offered", offered) };
    }

    [Fact]
    public void Hardware_threads_of_one_core_stay_on_one_side()
    {
        CorePlan plan = CorePlan.Split([0, 1, 2, 3], processor => $"{processor % 2}");

        Assert.Equal([0, 2], plan.Server);
        Assert.Equal([1, 3], plan.Load);
    }

    [Theory]
    [InlineData("mine=127.0.0.1:7000", "mine=127.0.0.1:7000")]
    [InlineData("it's $(x)", @"'it'\''s $(x)'")]
    [InlineData("", "''")]
    public void The_command_that_repeats_a_run_keeps_each_word_whole(string word, string expected) => Assert.Equal(expected, QuotedCommand.Quote(word));
}
