using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>The fixtures are real output of Bombardier 1.2.6.</summary>
public class BombardierOutputTests
{
    [Fact]
    public void The_rate_comes_from_the_count_of_successes_and_latency_is_in_microseconds()
    {
        Dictionary<string, double> figures = BombardierOutput.Parse(Read("all-2xx")).ToReading().ByKey();

        Assert.Equal(8262 / 2.00374735, figures[Metrics.Rate.Key], precision: 3);
        Assert.Equal((6350, 25062), (figures[Metrics.P50.Key], figures[Metrics.P99.Key]));
        Assert.DoesNotContain(Metrics.P999.Key, figures);
    }

    [Theory]
    [InlineData("all-4xx-no-percentiles", "0 got 2xx and 200 got 4xx")]
    [InlineData("server-down", "connection refused")]
    public void Failed_requests_are_a_failure_and_never_a_rate(string fixture, string cause) => Assert.Contains(cause, Refusal(Read(fixture)));

    [Fact]
    public void One_failure_among_successes_is_a_failure() =>
        Assert.Contains("8,262 got 2xx and 1 got 5xx", Refusal(Read("all-2xx").Replace("\"req5xx\":0", "\"req5xx\":1")));

    [Theory]
    [InlineData("")]
    [InlineData("null")]
    [InlineData("{\"result\": {}}")]
    [InlineData("Invalid test duration(must be >= 1s)")]
    public void Other_output_is_quoted_in_the_failure(string text) => Assert.Equal($"Bombardier printed no result: '{text}'", Refusal(text));

    private static string Refusal(string text) => Assert.Throws<ContenderException>(() => BombardierOutput.Parse(text)).Message;

    private static string Read(string name) => File.ReadAllText(Samples.Fixture($"bombardier-{name}.json"));
}
