using CsCheck;
using MathNet.Numerics.Distributions;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

public class StatisticsTests
{
    private const int Trials = 2000;

    [Fact]
    public void Eleven_rounds_give_the_second_and_tenth_values_as_the_interval() =>
        Assert.Equal(new Estimate(6, 2, 10, 11), Statistics.Estimate([7, 1, 9, 3, 1000, 5, 2, 8, 4, 10, 6]));

    [Fact]
    public void The_interval_always_holds_the_median() =>
        Gen.Double[0, 1e7].Array[1, 40].Sample(
            values => Statistics.Estimate(values) is { } estimate && estimate.Low <= estimate.Median && estimate.Median <= estimate.High,
            seed: "0000000000a1",
            iter: 500);

    [Theory]
    [InlineData(2)]
    [InlineData(3)]
    [InlineData(5)]
    [InlineData(6)]
    [InlineData(11)]
    [InlineData(30)]
    public void The_interval_holds_the_true_median_nineteen_times_in_twenty(int rounds)
    {
        var noise = new LogNormal(0, 0.2, new Random(rounds));
        int held = Enumerable.Range(0, Trials).Count(_ => Statistics.Estimate(noise.Samples().Take(rounds)) is { Low: <= 1, High: >= 1 });
        Assert.InRange(held, Trials * 0.935, Trials);
    }

    [Theory]
    [InlineData(3)]
    [InlineData(6)]
    [InlineData(11)]
    public void Equal_contenders_tie_nearly_always(int rounds) => Assert.InRange(ShareOf(Outcome.Tie, rounds, factor: 1), 0.95, 1);

    [Fact]
    public void A_real_difference_is_found_through_the_noise() => Assert.InRange(ShareOf(Outcome.Better, rounds: 11, factor: 1.4), 0.95, 1);

    [Fact]
    public void A_slow_round_for_everyone_does_not_hide_a_difference()
    {
        double[] machine = [100, 40, 250, 90, 30, 170];
        Advantage? advantage = Statistics.Compare(EntryOf("a", machine.Select(speed => speed * 1.1)), EntryOf("b", machine), Metrics.Rate);
        Assert.Equal(Outcome.Better, advantage?.Outcome);
    }

    [Fact]
    public void A_steady_difference_of_one_percent_is_a_tie() =>
        Assert.Equal(Outcome.Tie, Statistics.Compare(Steady("a", 101), Steady("b", 100), Metrics.Rate)?.Outcome);

    [Fact]
    public void Lower_latency_is_an_advantage_above_one()
    {
        Advantage advantage = Statistics.Compare(Steady("a", 200), Steady("b", 100), Metrics.P99)!.Value;
        Assert.Equal((2, Outcome.Better), (Math.Round(advantage.Ratio.Median, 3), advantage.Outcome));
    }

    [Fact]
    public void One_round_decides_nothing() =>
        Assert.Equal(Outcome.Unknown, Statistics.Compare(EntryOf("a", [900]), EntryOf("b", [1]), Metrics.Rate)?.Outcome);

    private static double ShareOf(Outcome wanted, int rounds, double factor)
    {
        var noise = new LogNormal(0, 0.08, new Random(rounds));
        return Enumerable.Range(0, Trials).Count(_ =>
            Statistics.Compare(Enumerable.Range(0, rounds).Select(_ => (factor * noise.Sample(), noise.Sample())), Better.Higher)?.Outcome == wanted)
            / (double)Trials;
    }
}
