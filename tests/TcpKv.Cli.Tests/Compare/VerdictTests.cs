using TcpKv.Cli.Compare;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using Field = TcpKv.Cli.Compare.Contenders;

namespace TcpKv.Cli.Tests.Compare;

public sealed class VerdictTests
{
    private static readonly App Untouched = AppOf(new EngineReport(1, 0) { Kind = "transport", Model = "MultiLoop", SpinLimit = "0" }, isUntouched: true);
    private static readonly Pooled Faultless = Pool();
    private static readonly Entry Kestrel = Costing(Field.Kestrel, 100);

    [Fact]
    public void The_saving_is_as_measured_with_its_interval_and_is_also_given_against_Kestrel_at_its_best() => Assert.Equal(
        "Choose TcpKv: add the package TcpKv.AspNetCore and call builder.WebHost.UseTcpKv(). That saves 75% of the server CPU per request (95% interval 75% to 75%): "
        + "0.225 of the 0.300 cores that the requests took on Kestrel at 3,000 req/s. "
        + "Against Kestrel at its best safe setting (Kestrel, no spinning), it saves 50% (95% interval 50% to 50%).",
        VerdictOn(Kestrel, Costing(Field.KestrelNoSpinning, 50), Costing(Field.PackageDefaults, 25)));

    [Fact]
    public void A_saving_that_was_not_held_against_Kestrel_at_its_best_says_so() =>
        Assert.EndsWith("Kestrel with no spinning wasn't measured, and it may get much of that saving.", VerdictOn(Kestrel, Costing(Field.PackageDefaults, 25)));

    [Theory, InlineData(4000, true), InlineData(3000, false), InlineData(2000, false)]
    public void A_choice_that_serves_fewer_requests_at_the_peak_says_so(double kestrelRate, bool isSaid)
    {
        Entry ours = Costing(Field.PackageDefaults, 25);
        Entry kestrelAtPeak = Kestrel with { Rounds = [.. Enumerable.Repeat(new Reading { [Metrics.Rate] = kestrelRate }.ByKey(), 8)] };

        string verdict = Assert.Single(Verdict.For(RunOf(ScenarioOf(Kestrel, ours), ScenarioOf(kestrelAtPeak, ours) with { Regime = Regime.Peak }))).Text;

        Assert.StartsWith("Choose TcpKv", verdict);
        Assert.Equal(isSaid, verdict.Contains("At the peak"));
        Assert.Equal(isSaid, verdict.Contains("it served 25% fewer requests than Kestrel (95% interval 25% to 25%)."));
    }

    [Theory, InlineData(25.1, "Choose MultiLoop"), InlineData(30, "Choose ThreadPerConnection")]
    public void Of_the_models_that_tie_in_service_the_one_with_the_highest_peak_is_chosen(double multiLoopCost, string expected)
    {
        Entry threads = Costing(Field.ThreadPerConnection, 25), loops = Costing(Field.MultiLoop, multiLoopCost);
        Entry loopsAtPeak = loops with { Rounds = [.. Enumerable.Repeat(new Reading { [Metrics.Rate] = 9000 }.ByKey(), 8)] };

        RunResults results = RunOf(ScenarioOf(Kestrel, threads, loops), ScenarioOf(Kestrel, threads, loopsAtPeak) with { Regime = Regime.Peak });

        Assert.StartsWith(expected, Assert.Single(Verdict.For(results)).Text);
    }

    [Theory, InlineData(25, 50, true), InlineData(50, 25, false)]
    public void Choosing_IoUring_comes_with_the_warning_that_Docker_forbids_it(double ioUring, double multiLoop, bool isSaid) =>
        Assert.Equal(isSaid, VerdictOn(Kestrel, Costing(Field.IoUring, ioUring), Costing(Field.MultiLoop, multiLoop)).Contains("as in Docker by default"));

    [Fact]
    public void An_app_with_a_name_gets_the_warning_about_IoUring_too()
    {
        App shop = Untouched with { Name = "shop" };

        Assert.Matches("^Choose shop: IoUring.* as in Docker by default", VerdictOn(Costing(shop.On(Field.Kestrel), 100), Costing(shop.On(Field.IoUring), 25)));
    }

    [Fact]
    public void A_setting_that_gets_the_saving_is_advised_before_a_dependency() =>
        Assert.StartsWith("Choose Kestrel, no spinning: set the", VerdictOn(Kestrel, Costing(Field.KestrelNoSpinning, 50), Costing(Field.PackageDefaults, 48)));

    [Theory, InlineData(100), InlineData(95), InlineData(120)]
    public void A_tie_or_a_trifle_changes_nothing(double cost) => Assert.StartsWith("Change nothing", VerdictOn(Kestrel, Costing(Field.PackageDefaults, cost)));

    [Fact]
    public void A_wide_interval_is_no_verdict() => Assert.StartsWith(
        "No verdict: The figures are too noisy: TcpKv is between 0.15 and 4.00 times as cheap as Kestrel. Measure for longer",
        VerdictOn(Kestrel, Costing(Field.PackageDefaults, 100) with { Rounds = [.. new double[] { 25, 650, 90, 100, 110, 100, 100, 100 }.Select(cost => Round(cost))] }));

    [Fact]
    public void A_larger_change_that_the_noise_leaves_open_is_named() => Assert.Contains(
        "This run can't tell whether a larger change pays too: TcpKv is between",
        VerdictOn(Kestrel, Costing(Field.KestrelNoSpinning, 50), Costing(Field.PackageDefaults, 1) with { Rounds = [.. new double[] { 20, 60, 30, 30, 30, 30, 30, 30 }.Select(cost => Round(cost))] }));

    [Fact]
    public void Inline_settings_are_never_advised()
    {
        App inline = AppOf(new EngineReport(1, 0) { Kind = "transport", Model = "MultiLoop", Dispatch = "Inline" }, isUntouched: true);

        Assert.StartsWith("Change nothing", VerdictOn(
            Kestrel, Costing(Field.KestrelNoSpinning, 100), Costing(Field.KestrelInline, 10), Costing(Field.EventLoopInline, 10), Costing(Field.MultiLoop, 10, inline)));
    }

    [Theory, InlineData(0), InlineData(1), InlineData(2)]
    public void Any_row_that_failed_leaves_no_verdict(int failed)
    {
        Entry[] rows = [Kestrel with { }, Costing(Field.KestrelNoSpinning, 50), Costing(Field.PackageDefaults, 10)];
        rows[failed].Failure = "It crashed.";

        Assert.StartsWith($"No verdict: \"{rows[failed].Name}\" failed. It crashed. Several copies", VerdictOn(rows));
        Assert.Single(ReportText.Conclusion(RunOf(ScenarioOf(rows))));
    }

    [Fact]
    public void A_run_that_failed_at_the_peak_and_so_has_no_rate_leaves_no_verdict() => Assert.Equal(
        VerdictKind.None, Assert.Single(Verdict.For(RunOf(ScenarioOf(Kestrel with { Failure = "It crashed." }) with { Regime = Regime.Peak }))).Kind);

    [Fact]
    public void An_overloaded_baseline_leaves_no_verdict() => Assert.StartsWith(
        "No verdict: Kestrel answered only 3,000 of the 9,000 requests a second.",
        Assert.Single(Verdict.For(RunOf(ScenarioOf(Kestrel, Costing(Field.PackageDefaults, 100)) with { OfferedRate = 9000 }))).Text);

    [Theory, InlineData(16_000, "No verdict: Kestrel answered only 3,000 of the 5,000"), InlineData(100, "Change nothing")]
    public void A_baseline_that_left_many_requests_unsent_leaves_no_verdict(int missed, string expected) => Assert.StartsWith(
        expected,
        Assert.Single(Verdict.For(RunOf(ScenarioOf(Kestrel with { Pooled = Pool(missed: missed) }, Costing(Field.PackageDefaults, 100)) with { OfferedRate = 5000 }))).Text);

    [Fact]
    public void A_baseline_that_is_cheap_because_it_refuses_requests_leaves_no_verdict() => Assert.Matches(
        "^No verdict: .* the copies didn't do the same work", VerdictOn(Kestrel with { Pooled = Faultless with { Errors = 7200 } }, Costing(Field.PackageDefaults, 100)));

    [Fact]
    public void An_app_whose_rows_lack_the_baseline_or_any_safe_change_gets_no_verdict()
    {
        Assert.StartsWith("No verdict: The table lacks a safe change", VerdictOn(Kestrel, Kestrel with { Name = "Kestrel #2" }, Costing(Field.KestrelInline, 10)));
        Assert.All([Field.PackageDefaults, Field.KestrelInline], row => Assert.StartsWith("No verdict: The table lacks the row that", VerdictOn(Costing(row, 10))));
    }

    [Fact]
    public void Two_programs_or_the_tools_own_servers_need_no_baseline()
    {
        Entry row = Costing(Field.PackageDefaults, 10);

        Assert.Empty(Verdict.For(RunOf(ScenarioOf(row with { App = "old" }, row with { App = "new" }))));
        Assert.Empty(Verdict.For(RunOf(ScenarioOf(row with { App = null }))));
    }

    [Theory, InlineData(48, "No verdict: The figures are too noisy: Kestrel, no spinning is between"), InlineData(25, "Choose TcpKv")]
    public void Noise_in_the_row_of_a_smaller_change_does_not_hand_the_verdict_to_a_larger_one(double cost, string expected)
    {
        Entry noisy = Costing(Field.KestrelNoSpinning, 1) with { Rounds = [.. new double[] { 50, 50, 110, 50, 50, 50 }.Select(own => Round(own))] };

        Assert.StartsWith(expected, VerdictOn(Kestrel, noisy, Costing(Field.PackageDefaults, cost)));
    }

    [Theory]
    [InlineData(null, "No verdict: TcpKv is cheaper than Kestrel, but it failed at the peak, and Kestrel didn't")]
    [InlineData("It shed load.", "Choose TcpKv")]
    public void A_contender_that_alone_failed_at_the_peak_is_not_advised(string? kestrelsFailure, string expected)
    {
        Entry cheap = Costing(Field.PackageDefaults, 10);
        ScenarioResult peak = ScenarioOf(Kestrel with { Failure = kestrelsFailure }, cheap with { Failure = "It crashed." }) with { Regime = Regime.Peak };

        Assert.StartsWith(expected, Assert.Single(Verdict.For(RunOf(ScenarioOf(Kestrel, cheap), peak))).Text);
    }

    [Fact]
    public void A_contender_that_is_slower_in_every_round_does_not_pay()
    {
        Entry slow = Costing(Field.PackageDefaults, 10) with { Pooled = null, Rounds = [.. Enumerable.Repeat(Round(10, p99: 900), 8)] };

        Assert.Matches("^Change nothing.* ruled out: its p99 latency was 900", VerdictOn(Kestrel, slow));
    }

    [Theory]
    [InlineData(100, 50, "Choose Kestrel, no spinning: put \"TcpServer\": { \"Model\": \"Kestrel\" } in appsettings.json and set the environment variable")]
    [InlineData(50, 100, "Choose EventLoop: put \"TcpServer\": { \"Model\": \"EventLoop\" } in appsettings.json. That saves 50%")]
    [InlineData(100, 100, "Change nothing")]
    public void An_app_on_the_library_is_held_against_the_model_that_it_runs_today(double eventLoop, double kestrel, string expected)
    {
        App app = AppOf(new EngineReport(1, 0) { Kind = "engine", Model = "IoUring" }, isUntouched: false);

        string verdict = VerdictOn(
            Costing(Field.Kestrel, 500, app), Costing(Field.KestrelNoSpinning, kestrel, app), Costing(Field.EventLoop, eventLoop, app), Costing(Field.IoUring, 100, app));

        Assert.StartsWith(expected, verdict);
        Assert.DoesNotContain("took on Kestrel", verdict);
    }

    [Theory]
    [InlineData(50, "Choose TcpKv: put \"TcpServer\": { \"Model\": \"Auto\" } in appsettings.json. That")]
    [InlineData(30, "Choose Kestrel, no spinning: put \"TcpServer\": { \"Model\": \"Kestrel\" } in appsettings.json. That")]
    public void An_app_that_has_the_package_leaves_it_only_for_a_saving(double kestrel, string expected)
    {
        App app = AppOf(new EngineReport(1, 0) { Kind = "transport", Model = "MultiLoop", SpinLimit = "0", Runtime = 11 }, isUntouched: false);

        Assert.StartsWith(expected, VerdictOn(Costing(Field.Kestrel, 100, app), Costing(Field.KestrelNoSpinning, kestrel, app), Costing(Field.PackageDefaults, 50, app)));
        Assert.Equal(["400", "0", "0"], Field.ForWebApp.Select(row => app.On(row).SpinLimit));
    }

    [Theory]
    [InlineData(98, 95, 100, "98% of the requests ran without a hop to the thread pool. Outbound polling was on, and 95% of the outbound completions ran without one. TcpKv has few hops left")]
    [InlineData(40, 95, 100, "Work goes to the pool when")]
    [InlineData(98, null, 100, "Outbound polling was off")]
    [InlineData(98, 95, 50, "On TcpKv, 98% of the requests")]
    public void The_verdict_says_how_much_ran_without_a_hop(int requests, int? completions, double cost, string expected)
    {
        var counts = new DispatchCounts(new(requests, 100 - requests), completions is { } onLoop ? new(onLoop, 100 - onLoop) : null);

        Assert.Contains(expected, VerdictOn(Kestrel, Costing(Field.PackageDefaults, cost) with { Dispatch = counts }));
    }

    [Theory, InlineData(8, "Check that its requests succeed"), InlineData(800, "Choose TcpKv")]
    public void A_load_command_that_hardly_loaded_the_server_is_no_evidence(double cpuMs, string expected)
    {
        ScenarioResult runs = ScenarioOf(Running(Kestrel, cpuMs), Running(Costing(Field.PackageDefaults, 1), cpuMs / 2)) with { RankBy = Metrics.CpuPerRun.Key };

        Assert.Contains(expected, Assert.Single(Verdict.For(RunOf(runs))).Text);

        static Entry Running(Entry entry, double cpuMs) => entry with { Rounds = [.. Enumerable.Repeat(new Reading { [Metrics.CpuPerRun] = cpuMs }.ByKey(), 9)] };
    }

    [Fact]
    public void A_stall_in_one_round_of_eight_rules_a_contender_out()
    {
        Entry stalling = Costing(Field.PackageDefaults, 10) with { Pooled = Pool(stalled: 750) };

        string verdict = VerdictOn(Kestrel, Costing(Field.KestrelNoSpinning, 50), stalling);

        Assert.StartsWith("Choose Kestrel, no spinning", verdict);
        Assert.Contains("TcpKv is cheaper than Kestrel but ruled out: its p99 latency was 250,", verdict);
    }

    [Theory]
    [InlineData(48, "^No verdict: Kestrel, no spinning is cheaper than Kestrel, but its p99")]
    [InlineData(25, "^Choose TcpKv.* Against Kestrel at its best safe setting .Kestrel, no spinning., it saves 50%")]
    public void A_stall_in_the_row_of_a_smaller_change_does_not_hand_the_verdict_to_a_larger_one(double cost, string expected) =>
        Assert.Matches(expected, VerdictOn(Kestrel, Costing(Field.KestrelNoSpinning, 50) with { Pooled = Pool(stalled: 750) }, Costing(Field.PackageDefaults, cost)));

    [Theory, InlineData(0, 1, true), InlineData(240, 250, false), InlineData(240, 400, true)]
    public void More_errors_than_chance_explains_rule_a_contender_out(int theirs, int ours, bool isRuledOut) => Assert.Equal(
        isRuledOut,
        VerdictOn(Kestrel with { Pooled = Pool(errors: theirs) }, Costing(Field.PackageDefaults, 10) with { Pooled = Pool(errors: ours) }).Contains("of its requests failed"));

    [Theory, InlineData(true), InlineData(false)]
    public void The_summary_marks_a_leader_that_the_verdict_rejects_and_the_count_of_wins_leaves_it_out(bool isInline)
    {
        Entry cheapest = isInline ? Costing(Field.EventLoopInline, 10) : Costing(Field.PackageDefaults, 10) with { Pooled = Pool(stalled: 750) };
        ScenarioResult service = ScenarioOf(Kestrel, cheapest, Costing(Field.MultiLoop, 200));
        RunResults results = RunOf(service, service);

        Assert.Contains($"{cheapest.Name} (not advised) has the lowest", Summary.Of(results));
        Assert.EndsWith("beat the best Kestrel in 0, tied in 0 and lost in 2.", Summary.Of(results));
        Assert.StartsWith("Kestrel has the lowest", Summary.Of(service with { Entries = [Kestrel, service.Entries[2]] }, results));
    }

    [Theory, InlineData(25, 8, ExitCodes.Success), InlineData(100, 8, ExitCodes.Success), InlineData(25, 5, ExitCodes.Failure)]
    public void Either_verdict_is_a_success_and_the_lack_of_one_is_a_failure(double cost, int rounds, int expected)
    {
        Entry change = Costing(Field.PackageDefaults, cost) with { Rounds = [.. Enumerable.Repeat(Round(cost), rounds)] };

        Assert.Equal(expected, CompareCommand.ExitCodeFor(RunOf(ScenarioOf(Kestrel, change))));
    }

    [Theory, InlineData(73_952, 15_000), InlineData(10_400, 2000), InlineData(48, 10)]
    public void The_rate_in_service_is_a_round_fifth_of_the_peak(double peak, double rate) => Assert.Equal(rate, WorkloadSuite.ServiceRate(peak));

    private static string VerdictOn(params Entry[] entries) => Assert.Single(Verdict.For(RunOf(ScenarioOf(entries)))).Text;

    private static App AppOf(EngineReport report, bool isUntouched) => new("", ["app"]) { Facts = new AppFacts(report, isUntouched) };

    internal static RunResults RunOf(params ScenarioResult[] scenarios) => Samples.Run() with
    {
        Metrics = [Metrics.CpuPerRequest, Metrics.CpuPerRun],
        Suites = [new() { Name = "", Description = "", Scenarios = [.. scenarios] }],
    };

    internal static ScenarioResult ScenarioOf(params Entry[] entries) =>
        new() { Name = "", Description = "", Regime = Regime.Service, RankBy = Metrics.CpuPerRequest.Key, Columns = [], Entries = [.. entries] };

    internal static Entry Costing(Contender contender, double cost, App? app = null) => new()
    {
        Name = contender.Name,
        Kind = contender.Kind,
        App = "",
        Change = Migration.To((app ?? Untouched).On(contender)),
        Pooled = Faultless,
        Rounds = [.. Enumerable.Repeat(Round(cost), 8)],
    };

    private static Dictionary<string, double> Round(double cost, double p99 = 400) =>
        new Reading { [Metrics.CpuPerRequest] = cost, [Metrics.Rate] = 3000, [Metrics.Cores] = cost * 0.003, [Metrics.P99] = p99 }.ByKey();

    /// <summary>Eight slices of 3,000 requests that take 0.4 ms, the first with the stalls, the errors and the missed requests.</summary>
    private static Pooled Pool(int stalled = 0, int errors = 0, int missed = 0)
    {
        var pool = new RequestTotals();
        for (int slice = 0; slice < 8; slice++, stalled = errors = missed = 0)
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
                    Missed = missed,
                    ClientBusy = 0,
                },
                isTimed: true);
        }
        return pool.Summarize()!;
    }
}
