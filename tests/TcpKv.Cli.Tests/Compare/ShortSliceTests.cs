using MathNet.Numerics.Distributions;
using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

public sealed class ShortSliceTests : IDisposable
{
    private readonly TempFolder _folder = new();

    /// <summary>The machine's speed wanders, each server has noise of its own that lasts a few slices, and some slices are hit by a stall.</summary>
    [Theory, InlineData(0.05, true), InlineData(0.15, false)]
    public void Under_drift_and_early_stopping_the_intervals_cover_the_truth_about_95_times_in_100(double sliceNoise, bool mostStopEarly)
    {
        const int Runs = 600;
        const double Truth = 1.3;
        var random = new Random(1);
        int covered = 0, stoppedEarly = 0;
        for (int run = 0; run < Runs; run++)
        {
            (Estimate ratio, bool wasEarly) = Simulate(random, Truth, sliceNoise);
            covered += ratio.Low <= Truth && Truth <= ratio.High ? 1 : 0;
            stoppedEarly += wasEarly ? 1 : 0;
        }

        Assert.InRange(100.0 * covered / Runs, 92, 99);
        Assert.Equal(mostStopEarly, stoppedEarly > Runs / 2);
    }

    [Fact]
    public async Task By_default_rounds_go_on_until_the_time_is_up_and_only_long_slices_give_latencies()
    {
        (int status, string output) = await ToolAsync(
            "compare", "--Quick", "--Regime", "Peak", "--NoWarmUp", "--NoPinning", "--Models", "EventLoop,EventLoop", "--Connections", "4", "--Keys", "100",
            "--MaxSeconds", "2", "--PrecisionPercent", "0.1", "--Output", _folder.Path);

        Assert.True(status == 0, output);
        Assert.Contains("The noise prevented an answer", output);
        Assert.All(ResultsFile.Load(_folder.File(ResultsFile.Name)).AllScenarios().Single().Entries, entry =>
        {
            Assert.Single(entry.Values(Metrics.P99.Key));
            Assert.Equal(entry.Rounds.Count, entry.Values(Metrics.CpuPerRequest.Key).Length);
        });
    }

    [Fact]
    public void A_round_weighs_its_short_slices_by_their_requests_and_takes_latency_only_from_a_long_slice()
    {
        Reading[] slices =
        [
            new() { [Metrics.Rate] = 100, [Metrics.CpuPerRequest] = 50, [Metrics.P99] = 1 },
            new() { [Metrics.Rate] = 300, [Metrics.CpuPerRequest] = 10, [Metrics.P99] = 1 },
        ];

        Reading round = ShortSlices.Join(slices, new Reading { [Metrics.Rate] = 1, [Metrics.P99] = 700 });

        Assert.Equal((200, 20, 700), (round[Metrics.Rate], round[Metrics.CpuPerRequest], round[Metrics.P99]));
        Assert.False(ShortSlices.Join(slices, longSlice: null).ContainsKey(Metrics.P99));
    }

    /// <summary>Only FanOut has a server of its own, which must offer Kestrel too.</summary>
    [Theory]
    [InlineData("Tls", "Auto", 5)]
    [InlineData("FanOut", "Auto,KestrelNoSpinning", 1)]
    [InlineData("LargeValues --ValueBytes 100000", "Auto", 2)]
    public async Task A_suite_measures_each_of_its_scenarios(string suite, string models, int scenarios)
    {
        (int status, string output) = await ToolAsync(
        [
            "compare", "--Suite", .. suite.Split(' '), "--NoWarmUp", "--Models", models, "--Rounds", "1", "--DurationSeconds", "0.05",
            "--Connections", "4", "--Keys", "10", "--NoPinning", "--Output", _folder.Path,
        ]);

        Assert.True(status == 0, output);
        List<ScenarioResult> measured = [.. ResultsFile.Load(_folder.File(ResultsFile.Name)).AllScenarios()];
        Assert.Equal(scenarios, measured.Count);
        Assert.All(measured.SelectMany(scenario => scenario.Entries), entry => Assert.Single(entry.Rounds));
    }

    [Theory]
    [InlineData("150000 100000", 1)]
    [InlineData("50000 100000", 0)]
    [InlineData("max 100000", int.MaxValue)]
    [InlineData("-1 100000", int.MaxValue)]
    public void A_containers_quota_bounds_the_processors_that_are_used(string cpuMax, int expected) => Assert.Equal(
        Math.Min(expected, Environment.ProcessorCount), CorePlan.WithinQuota([.. Enumerable.Range(0, 1024)], KernelFiles.CpuQuota(cpuMax)).Length);

    public void Dispose() => _folder.Dispose();

    private static (Estimate Ratio, bool WasEarly) Simulate(Random random, double truth, double sliceNoise)
    {
        const int MostRounds = 35;
        var plan = new ShortSlices(new Schedule(13, 1), rows: 7, seconds: 90, precisionPercent: 5);
        double[] costs = [1, truth], own = [0, 0];
        double drift = 0;
        List<(double, double)> rounds = [];
        while (true)
        {
            List<Reading>[] slices = [[], []];
            for (int slice = 0; slice < plan.SlicesPerRound; slice++)
            {
                foreach (int server in random.Next(2) == 0 ? (int[])[0, 1] : [1, 0])
                {
                    drift = (0.97 * drift) + Normal.Sample(random, 0, 0.05);
                    own[server] = (0.4 * own[server]) + Normal.Sample(random, 0, sliceNoise);
                    double cost = costs[server] * Math.Exp(drift + own[server]) * (random.Next(30) == 0 ? 2 : 1);
                    slices[server].Add(new Reading { [Metrics.CpuPerRequest] = cost, [Metrics.Rate] = 1 / cost });
                }
            }
            rounds.Add((ShortSlices.Join(slices[0], null)[Metrics.CpuPerRequest], ShortSlices.Join(slices[1], null)[Metrics.CpuPerRequest]));

            // Only the last few rounds before a stop count towards it, so earlier ones need no interval.
            if (rounds.Count < ShortSlices.LeastRounds - 3)
                continue;

            Estimate ratio = Statistics.Compare(rounds, Better.Lower)!.Value.Ratio;
            if (plan.IsPreciseEnough(rounds.Count, ratio.RelativeError) || rounds.Count == MostRounds)
                return (ratio, rounds.Count < MostRounds);
        }
    }
}
