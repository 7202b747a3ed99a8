using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;
using TcpKv.Cli.Tests.Load;

namespace TcpKv.Cli.Tests.Compare;

public sealed class OvertakingSuiteTests
{
    [Fact]
    public void It_times_small_reads_alone_and_beside_large_values()
    {
        using var run = new ToolRun("compare --Suite Overtaking --Models EventLoop --Rounds 1 --DurationSeconds 0.1 --NoWarmUp --NoPinning --Output FOLDER");

        run.Expect(0, "Beside large reads", "Beside large writes");

        Entry[] entries = [.. ResultsFile.Load(ResultsFile.Locate(run.Folder)).AllScenarios().Select(scenario => Assert.Single(scenario.Entries))];
        Assert.All(entries, entry => Assert.True(Assert.Single(entry.Values(Metrics.P99.Key)) > 0));
        Assert.Equal([0, 1, 1], entries.Select(entry => entry.Values(OvertakingTrial.LargeRate.Key).Length));
    }
}
