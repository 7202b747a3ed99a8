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

        // An interval that always held the median would be too wide to be of use.
        Assert.InRange(held, Trials * 0.935, Trials * 0.995);
    }

    /// <summary>The exact rank is one more than the critical value in tables of Wilcoxon's test. The interval may be one rank wider.</summary>
    [Theory, InlineData(16, 30), InlineData(20, 53), InlineData(30, 138)]
    public void A_ratio_and_its_interval_are_among_the_averages_of_every_two_rounds(int rounds, int exactRank)
    {
        const double Rounding = 1e-9;
        var random = new Random(rounds);

        // High and low in turn, so that the interval isn't widened.
        double[] ratios = [.. Enumerable.Range(0, rounds).Select(round => LogNormal.Sample(random, round % 2, 0.2))];
        double[] averages = [.. ratios.SelectMany((first, index) => ratios[index..].Select(second => Math.Sqrt(first * second))).Order()];
        int widerRank = exactRank - 1;

        Estimate estimate = SignedRanks.Estimate(ratios);

        Assert.Equal(Math.Sqrt(averages[(averages.Length - 1) / 2] * averages[averages.Length / 2]), estimate.Median, Rounding);
        Assert.InRange(estimate.Low, averages[widerRank - 1] - Rounding, averages[exactRank - 1] + Rounding);
        Assert.InRange(estimate.High, averages[^exactRank] - Rounding, averages[^widerRank] + Rounding);
    }

    [Theory, InlineData(16), InlineData(40)]
    public void A_ratios_interval_holds_the_truth_on_a_machine_with_two_states_and_stalls(int rounds)
    {
        var random = new Random(rounds);
        double Cost() => LogNormal.Sample(random, 0, 0.05) * (random.Next(2) == 0 ? 1 : 1.6) * (random.Next(30) == 0 ? 10 : 1);

        int held = Enumerable.Range(0, Trials).Count(_ =>
            Statistics.Compare(Enumerable.Range(0, rounds).Select(_ => (2 * Cost(), Cost())), Better.Higher)?.Ratio is { Low: <= 2, High: >= 2 });

        Assert.InRange(held, Trials * 0.935, Trials * 0.985);
    }

    [Fact]
    public void Rounds_that_resemble_their_neighbours_give_a_wider_interval_around_the_same_ratio()
    {
        double[] rising = [.. Enumerable.Range(20, 30).Select(step => step / 20.0)];
        double[] alternating = [.. rising.Zip(rising.Reverse(), (low, high) => new[] { low, high }).SelectMany(pair => pair).Take(rising.Length)];

        (Estimate alike, Estimate unlike) = (SignedRanks.Estimate(rising), SignedRanks.Estimate(alternating));

        Assert.Equal(unlike.Median, alike.Median);
        Assert.True(alike.RelativeError > 1.5 * unlike.RelativeError, $"{alike} against {unlike}");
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
