using TcpKv.Cli.Compare;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using Field = TcpKv.Cli.Compare.Contenders;

namespace TcpKv.Cli.Tests.Compare;

public sealed class AdviceTests
{
    private static readonly Entry Kestrel = Costing(Field.Kestrel, 100);

    [Fact]
    public void The_saving_is_as_measured_with_its_interval_and_the_smaller_change_is_named() => Assert.Equal(
        """Choose TcpKv: put "TcpServer": { "Model": "Auto" } in appsettings.json. That saves 75% of the server CPU per request (95% interval 75% to 75%): """
        + "0.225 of the 0.300 cores that Kestrel used at 3,000 req/s. A smaller change saves 50%: set the environment variable DOTNET_ThreadPool_UnfairSemaphoreSpinLimit=0.",
        Advise(Kestrel, Costing(Field.KestrelNoSpinning, 50), Costing(Field.Defaults, 25)));

    [Fact]
    public void A_setting_that_gets_the_saving_is_advised_before_a_dependency() =>
        Assert.StartsWith("Choose Kestrel, no spinning: set the", Advise(Kestrel, Costing(Field.KestrelNoSpinning, 50), Costing(Field.Defaults, 48)));

    [Theory, InlineData(100), InlineData(95), InlineData(120)]
    public void A_tie_or_a_trifle_changes_nothing(double cost) => Assert.StartsWith("Change nothing", Advise(Kestrel, Costing(Field.Defaults, cost)));

    [Fact]
    public void Inline_settings_are_never_advised()
    {
        Contender inline = new App("", ["app"]) { DispatchesInline = true }.On(Field.MultiLoop);

        Assert.StartsWith("Change nothing", Advise(Kestrel, Costing(Field.KestrelInline, 10), Costing(Field.EventLoopInline, 10), Costing(inline, 10)));
    }

    [Fact]
    public void Nothing_is_advised_when_Kestrel_failed() => Assert.StartsWith(
        "Change nothing on this evidence: plain Kestrel failed",
        Advise(Kestrel with { Failure = "It crashed." }, Costing(Field.KestrelNoSpinning, 50), Costing(Field.Defaults, 10)));

    [Theory]
    [InlineData(null, "TcpKv is cheaper than Kestrel but ruled out: it failed at the peak, and Kestrel didn't.")]
    [InlineData("It shed load.", "Choose TcpKv")]
    public void A_contender_that_alone_failed_at_the_peak_is_ruled_out(string? kestrelsFailure, string expected)
    {
        Entry cheap = Costing(Field.Defaults, 10);
        ScenarioResult peak = ScenarioOf(Kestrel with { Failure = kestrelsFailure }, cheap with { Failure = "It crashed." }) with { Regime = Regime.Peak };

        Assert.Contains(expected, Assert.Single(Advice.For(RunOf(ScenarioOf(Kestrel, cheap), peak))));
    }

    [Theory, InlineData(8, "Check that its requests succeed"), InlineData(800, "Choose TcpKv")]
    public void A_load_command_that_hardly_loaded_the_server_is_no_evidence(double cpuMs, string expected)
    {
        ScenarioResult runs = ScenarioOf(Running(Kestrel, cpuMs), Running(Costing(Field.Defaults, 1), cpuMs / 2)) with { RankBy = Metrics.CpuPerRun.Key };

        Assert.Contains(expected, Assert.Single(Advice.For(RunOf(runs))));

        static Entry Running(Entry entry, double cpuMs) => entry with { Rounds = [.. Enumerable.Repeat(new Reading { [Metrics.CpuPerRun] = cpuMs }.ByKey(), 9)] };
    }

    [Fact]
    public void A_stall_in_one_round_of_eight_rules_a_contender_out()
    {
        Entry stalling = Costing(Field.Defaults, 10) with { Pooled = Pool(stalled: 750) };

        string advice = Advise(Kestrel, Costing(Field.KestrelNoSpinning, 50), stalling);

        Assert.StartsWith("Choose Kestrel, no spinning", advice);
        Assert.Contains("TcpKv is cheaper than Kestrel but ruled out: its p99 latency was 250,", advice);
    }

    [Theory, InlineData(0, 1, true), InlineData(240, 250, false), InlineData(240, 400, true)]
    public void More_errors_than_chance_explains_rule_a_contender_out(int theirs, int ours, bool isRuledOut) => Assert.Equal(
        isRuledOut,
        Advise(Kestrel with { Pooled = Pool(errors: theirs) }, Costing(Field.Defaults, 10) with { Pooled = Pool(errors: ours) }).Contains("ruled out"));

    [Theory, InlineData(true), InlineData(false)]
    public void The_verdict_marks_a_leader_that_the_advice_rejects_and_the_tally_leaves_it_out(bool isInline)
    {
        Entry cheapest = isInline ? Costing(Field.EventLoopInline, 10) : Costing(Field.Defaults, 10) with { Pooled = Pool(stalled: 750) };
        ScenarioResult service = ScenarioOf(Kestrel, cheapest, Costing(Field.MultiLoop, 200));
        RunResults results = RunOf(service, service);

        Assert.Contains($"{cheapest.Name} (not advised) has the lowest", Verdict.Of(results));
        Assert.EndsWith("beat the best Kestrel in 0, tied in 0 and lost in 2.", Verdict.Of(results));
        Assert.StartsWith("Kestrel has the lowest", Verdict.Of(service with { Entries = [Kestrel, service.Entries[2]] }, results));
    }

    [Theory, InlineData(73_952, 15_000), InlineData(10_400, 2000), InlineData(48, 10)]
    public void The_rate_in_service_is_a_round_fifth_of_the_peak(double peak, double rate) => Assert.Equal(rate, WorkloadSuite.ServiceRate(peak));

    private static string Advise(params Entry[] entries) => Assert.Single(Advice.For(RunOf(ScenarioOf(entries))));

    private static RunResults RunOf(params ScenarioResult[] scenarios) => Samples.Run() with
    {
        Metrics = [Metrics.CpuPerRequest, Metrics.CpuPerRun],
        Suites = [new() { Name = "", Description = "", Scenarios = [.. scenarios] }],
    };

    private static ScenarioResult ScenarioOf(params Entry[] entries) =>
        new() { Name = "", Description = "", Regime = Regime.Service, RankBy = Metrics.CpuPerRequest.Key, Columns = [], Entries = [.. entries] };

    private static Entry Costing(Contender contender, double cost) => new()
    {
        Name = contender.Name,
        Kind = contender.Kind,
        Change = Migration.To(contender),
        Pooled = Pool(),
        Rounds = [.. Enumerable.Repeat(new Reading { [Metrics.CpuPerRequest] = cost, [Metrics.Rate] = 3000, [Metrics.Cores] = cost * 0.003, [Metrics.P99] = 400 }.ByKey(), 8)],
    };

    /// <summary>Eight slices of 3,000 requests that take 0.4 ms, the first with the stalls and the errors.</summary>
    private static Pooled Pool(int stalled = 0, int errors = 0)
    {
        var pool = new RequestPool();
        for (int slice = 0; slice < 8; slice++, stalled = errors = 0)
        {
            var latency = Tally.NewHistogram();
            latency.RecordValueWithCount(400_000, 3000 - stalled);
            latency.RecordValueWithCount(250 * Clock.Millisecond, stalled);
            pool.Add(
                new LoadResult
                {
                    Requests = 3000 - errors,
                    Elapsed = TimeSpan.FromSeconds(1),
                    Latency = latency,
                    Errors = [new(ErrorKind.Refused, errors, "503")],
                    UnservedClients = 0,
                    Missed = 0,
                    ClientBusy = 0,
                },
                isTimed: true);
        }
        return pool.Summarize()!;
    }
}
