using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>One workload at its peak and in service: the Kv suite, or whatever the user's flags make of it.</summary>
internal sealed class WorkloadSuite(LoadProtocol protocol) : Suite
{
    private const double ServiceShareOfPeak = 0.2;
    private const double PeakSeconds = 40, ServiceSeconds = 50;
    private const double SecondsBetweenSlices = 0.07;

    /// <summary>A stand-in for the peak of the tool's own servers, to plan with before it is measured.</summary>
    private const double TypicalPeak = 50_000;

    /// <summary>Round numbers, so that two runs on one machine mostly get the same rate and can be compared.</summary>
    private static readonly double[] RoundRates = [1, 1.5, 2, 3, 4, 5, 6, 8, 10];

    /// <summary>The points of the chart of CPU against load, as multiples of the rate in service.</summary>
    private static readonly double[] CurveSteps = [0.25, 1, 2.5];

    public override string Name => protocol == LoadProtocol.Kv ? "Kv" : "Custom";

    public override string Description => protocol == LoadProtocol.Heartbeat
        ? "TcpKv's HTTP parser on each I/O model, against an ASP.NET Core endpoint on the same device table."
        : protocol is LoadProtocol.Script or LoadProtocol.Http ? "Your own server. Every reply is checked."
        : "The same handler on each of TcpKv's I/O models and on Kestrel. Every reply is checked.";

    /// <summary>A lower rate needs longer slices, so the plan for an app assumes its lowest possible peak, which is the rate of one connection.</summary>
    public override IEnumerable<Scenario> Plan(CompareRun run) =>
        [.. AtPeak(run), .. InService(run, run.Settings.Rate is null && run.ReplyTime > TimeSpan.Zero ? 1 / run.ReplyTime.TotalSeconds : TypicalPeak)];

    public Workload WorkloadOf(CompareRun run)
    {
        var defaults = new Workload { Protocol = protocol };
        int connections = run.Apps.Count > 0 && protocol == LoadProtocol.Http ? FirstCopy.ConnectionsFor(run.Settings.Rate, run.ReplyTime)
            : run.Apps.Count > 0 || protocol is LoadProtocol.Script or LoadProtocol.Http ? defaults.Connections
            : 256;
        return WorkloadOf(defaults with { Connections = connections }, run);
    }

    public override async Task RunAsync(CompareRun run, SuiteResult result, CancellationToken cancellation)
    {
        using var servers = new ServerPool(run.Testbed);
        double? peak = null;
        foreach (Scenario scenario in AtPeak(run))
        {
            var ranking = new Ranking(await new ScenarioRunner(run, scenario, servers, cancellation).RunAsync(result), Metrics.Rate);
            peak = (ranking.Baseline ?? ranking.Ranked.LastOrDefault()) is { } baseline ? ranking.Median(baseline) : null;
        }

        foreach (Scenario scenario in InService(run, peak))
            await new ScenarioRunner(run, scenario, servers, cancellation).RunAsync(result);

        // The table that the verdict comes from is shown first.
        if (result.Scenarios is [.., { Regime: Regime.Service } service] && result.Scenarios.Remove(service))
            result.Scenarios.Insert(0, service);
    }

    internal static double ServiceRate(double peak)
    {
        double rate = peak * ServiceShareOfPeak;
        double decade = Math.Pow(10, Math.Floor(Math.Log10(rate)));
        return decade * RoundRates.MinBy(round => Math.Abs(Math.Log(round * decade / rate)));
    }

    /// <summary>Unless it has a rate, a workload that paces itself is measured only at the peak: one with workers, a rate of connecting, or ingest's stream.</summary>
    private static bool HasService(CompareRun run, Workload workload) => run.Settings.Regime != RegimeChoice.Peak
        && (workload.Rate is not null || workload is { Workers: null, ConnectRate: null, Protocol: not LoadProtocol.Ingest });

    private static Scenario ScenarioOf(string name, Workload workload, CompareRun run, Schedule schedule)
    {
        string[] options = workload.KeepAlive ? ["--HeartbeatKeepAlive", "true"]
            : workload is { Protocol: LoadProtocol.Ingest, Window: 1 } ? ["--AckIntervalMs", "0"]
            : [];
        return Scenario.Of(name, new LoadTrial(workload), run.WorkloadContenders().Select(contender => contender.With(contender.Name, options)), schedule);
    }

    private IEnumerable<Scenario> AtPeak(CompareRun run)
    {
        if (run.Settings.Regime == RegimeChoice.Service)
            yield break;

        Workload workload = WorkloadOf(run);
        string name = run.Settings.DescribesWorkload ? "Your workload" : "Reads and writes on 256 connections";
        yield return ScenarioOf(name, workload with { Rate = null }, run, run.ScheduleOf(new(13, 1), quick: new(4, 0.4))) with
        {
            Headline = true,
            Regime = Regime.Peak,
            MaxSeconds = HasService(run, workload) ? PeakSeconds : null,
            Charts = [Metrics.CpuPerRequest, Metrics.Rate, Metrics.P99, Metrics.Memory],
        };
    }

    /// <summary>The curve comes first, and so also settles the servers into a light load.</summary>
    private IEnumerable<Scenario> InService(CompareRun run, double? peak)
    {
        Workload workload = WorkloadOf(run) with { ArrivesAtRandom = true };
        if (!HasService(run, workload) || (workload.Rate ?? (peak > 0 ? ServiceRate(peak.Value) : null)) is not { } rate)
            yield break;

        // A target's CPU can't be seen.
        Metric rankBy = run.Targets.Count > 0 ? Metrics.P99 : Metrics.CpuPerRequest;
        bool hasCurve = run.Settings is { Regime: RegimeChoice.Both, Quick: false } && run.StartsServers;
        foreach (double offered in CurveSteps.Select(step => step * rate).Where(offered => hasCurve && (offered <= rate || offered < 0.8 * peak)))
        {
            var brief = new Schedule(Math.Min(3, run.Settings.Rounds ?? 3), run.Settings.DurationSeconds ?? Math.Clamp(25 / offered, 0.2, 2));
            yield return ScenarioOf($"{Wording.Number(offered)} req/s", workload with { Rate = offered }, run, brief) with
            {
                Regime = Regime.Curve,
                Sweep = new SweepPoint("CPU against load", "Offered req/s", offered),
                RankBy = rankBy,
                Columns = [Metrics.Cores, Metrics.CpuPerRequest, Metrics.P99],
                Charts = [Metrics.Cores, Metrics.CpuPerRequest],
            };
        }

        int contenders = Math.Max(1, run.WorkloadContenders().Count);
        double sliceSeconds = Math.Clamp(100 / rate, 0.5, 5) / (run.Settings.Quick ? 2 : 1);

        // Where the user has limited the time, shorter slices leave room for the rounds that a verdict needs, and for a few to spare.
        if (run.Settings.MaxSeconds is { } limit)
            sliceSeconds = Math.Clamp((limit / (Evidence.LeastRounds + 2) / contenders) - SecondsBetweenSlices, 0.1, sliceSeconds);
        double seconds = run.Settings.MaxSeconds ?? (ServiceSeconds * Math.Max(1, run.Apps.Count) / (run.Settings.Quick ? 4 : 1));
        var schedule = new Schedule(Math.Max(Evidence.LeastRounds, (int)(seconds / (sliceSeconds + SecondsBetweenSlices) / contenders)), sliceSeconds);
        yield return ScenarioOf("In service", workload with { Rate = rate }, run, run.ScheduleOf(schedule, quick: schedule)) with
        {
            Headline = true,
            Regime = Regime.Service,
            OfferedRate = rate,
            RankBy = rankBy,
            Columns = [Metrics.Cores, Metrics.Rate, Metrics.P50, Metrics.P99, Metrics.P999, Metrics.Memory],
            Charts = [Metrics.CpuPerRequest, Metrics.P99],
        };
    }
}
