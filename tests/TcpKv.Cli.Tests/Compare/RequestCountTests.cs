using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>What <c>compare --App</c> counts of an app's requests: those that failed, and the threads that they ran on.</summary>
public sealed class RequestCountTests : AppComparison
{
    private static readonly string[] InService = ["--DurationSeconds", "0.1", "--Connections", "4", "--Regime", "Service", "--Rate", "200", "--Models", "TcpKv"];

    [Fact]
    public async Task Errors_over_the_percentage_fail_a_contender()
    {
        string output = await CompareAsync(ExitCodes.Failure, Frameworks, [.. InService, "--Url", "/flaky", "--MaxErrorPercent", "5"]);

        Assert.Contains("% of its requests failed. The first: The server said 404 Not Found to GET /flaky.", output);
    }

    [Fact]
    public async Task A_YARP_proxy_is_measured_and_its_calls_are_counted_by_thread()
    {
        await CompareAsync(ExitCodes.Failure, $"{Frameworks} --Proxy true", [.. InService, "--Url", "/proxy"], rounds: 3);

        Entry row = Scenarios.Single().Entries.Single();
        Assert.Equal((null, 3), (row.Failure, row.Rounds.Count));
        if (OperatingSystem.IsLinux())
            Assert.All([row.Dispatch!.Requests, row.Dispatch.Completions!], counts => Assert.True(counts.Loop + counts.Pool > 0, $"{counts}"));
    }
}
