namespace TcpKv.Cli.Tests.Load;

public sealed class FrozenServerTests
{
    [Fact]
    public void Requests_that_were_sent_and_never_answered_count_with_the_time_that_they_waited()
    {
        using var server = new FakeServer(_ => []);

        using var run = new ToolRun(
            $"load --Port {server.Port} --ReadShare 0 --Connections 2 --Pipeline 1000 --Rate 100 --DurationSeconds 0.2 --WarmUpSeconds 0 "
            + "--TimeoutSeconds 0.5 --Json FOLDER/report.json");

        run.Expect(ExitCodes.Failure);
        Assert.InRange(run.Report.GetProperty("latencyMicroseconds").GetProperty("max").GetDouble(), 650_000, double.MaxValue);
    }
}
