using MathNet.Numerics.Distributions;
using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;
using Field = TcpKv.Cli.Compare.Contenders;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>Verdicts on simulated runs of 30 rounds, in which one copy has a background job and the truth is known.</summary>
public sealed class IdleCpuTests
{
    private const int Runs = 60;
    private const double SliceSeconds = 0.5, RequestCores = 0.1;

    /// <summary>The job's share of a core, and the seconds from one of its bursts to the next.</summary>
    public static TheoryData<double, double> Jobs => new() { { 0, 1 }, { 0.1, 0.02 }, { 0.1, 0.3 }, { 0.1, 1 }, { 0.1, 1.6 }, { 0.05, 5 }, { 0.02, 1 }, { 0.2, 0.7 } };

    [Theory, MemberData(nameof(Jobs))]
    public void A_job_makes_no_saving_out_of_a_tie(double jobCores, double periodSeconds) =>
        Assert.DoesNotContain(VerdictKind.ChangePays, Simulate(truth: 1, jobCores, periodSeconds, isKestrelsJob: true));

    [Theory, MemberData(nameof(Jobs))]
    public void A_job_never_hides_a_saving_behind_a_verdict(double jobCores, double periodSeconds) =>
        Assert.DoesNotContain(VerdictKind.NoChangePays, Simulate(truth: 1.4, jobCores, periodSeconds, isKestrelsJob: false));

    [Theory]
    [InlineData(1, 0, false), InlineData(1, 0.1, true), InlineData(1, 0.1, false)]
    [InlineData(2, 0, false), InlineData(2, 0.1, true), InlineData(2, 0.1, false)]
    public void A_steady_job_leaves_the_verdict_as_it_is_without_one(double truth, double jobCores, bool isKestrelsJob)
    {
        VerdictKind expected = truth > 1 ? VerdictKind.ChangePays : VerdictKind.NoChangePays;

        Assert.InRange(Simulate(truth, jobCores, periodSeconds: 0.02, isKestrelsJob).Count(kind => kind == expected), Runs * 0.9, Runs);
    }

    [Fact]
    public void A_job_that_dwarfs_the_load_leaves_no_verdict()
    {
        RunResults run = Run(new Random(1), truth: 2, jobCores: 0.6, periodSeconds: 0.02, isKestrelsJob: true);

        Assert.Contains("too little to judge", Assert.Single(Verdict.For(run)).Text);
    }

    [Theory, InlineData(0), InlineData(0.1)]
    public void Copies_that_differ_when_idle_are_named(double jobCores) =>
        Assert.Equal(jobCores > 0, Evidence.IdleDifferences(Run(new Random(1), truth: 1, jobCores, periodSeconds: 2, isKestrelsJob: true)).Any());

    private static List<VerdictKind> Simulate(double truth, double jobCores, double periodSeconds, bool isKestrelsJob) =>
        [.. Enumerable.Range(0, Runs).Select(seed => Verdict.For(Run(new Random(seed), truth, jobCores, periodSeconds, isKestrelsJob)).Single().Kind)];

    /// <summary>As in a real run, the order is shuffled in each round, and each copy is watched during the slice before its own.</summary>
    private static RunResults Run(Random random, double truth, double jobCores, double periodSeconds, bool isKestrelsJob)
    {
        Entry[] copies = [VerdictTests.Costing(Field.Kestrel, 1) with { Rounds = [] }, VerdictTests.Costing(Field.PackageDefaults, 1) with { Rounds = [] }];
        double now = random.NextDouble() * periodSeconds;
        for (int round = 0; round < 30; round++)
        {
            int[] order = [0, 1, 2];
            random.Shuffle(order);
            double[] starts = [.. order.Select(_ => now += SliceSeconds + 0.045 + (random.NextDouble() / 100))];
            foreach ((int copy, Entry entry) in copies.Index())
            {
                int place = Array.IndexOf(order, copy);
                double ownJob = (copy == 0) == isKestrelsJob ? jobCores : 0;
                double loaded = (RequestCores / (copy == 0 ? 1 : truth) * Noise(0.06)) + (ownJob * JobShare(starts[place]) * Noise(0.03));
                var reading = new Reading { [Metrics.Cores] = loaded, [Metrics.CpuPerRequest] = loaded * 1000 };
                IdleCpu.Subtract(reading, loaded, ownJob * JobShare(starts[(place + 2) % 3]) * Noise(0.03));
                entry.Rounds.Add(reading.ByKey());
            }
        }
        return VerdictTests.RunOf(VerdictTests.ScenarioOf(copies));

        double Noise(double deviation) => Math.Exp(Normal.Sample(random, 0, deviation));

        // The bursts in a slice, as a multiple of their average number.
        double JobShare(double start) => (Math.Floor((start + SliceSeconds) / periodSeconds) - Math.Floor(start / periodSeconds)) * periodSeconds / SliceSeconds;
    }
}
