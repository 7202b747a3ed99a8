using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>What <c>--Suite</c> can name: mostly a list of scenarios, which <see cref="ScenarioRunner"/> measures in order.</summary>
internal abstract class Suite
{
    private const double StartSeconds = 0.5;

    public abstract string Name { get; }

    public abstract string Description { get; }

    /// <exception cref="CliException">A flag doesn't fit this suite.</exception>
    public abstract IEnumerable<Scenario> Plan(CompareRun run);

    /// <summary>About how long it will run. It also refuses flags that the suite can't use, before anything is measured.</summary>
    public virtual TimeSpan Estimate(CompareRun run) => Estimate(Plan(run), run);

    /// <summary>Adds to <paramref name="result"/> as it goes, so that an interrupted run keeps what it finished.</summary>
    public virtual async Task RunAsync(CompareRun run, SuiteResult result, CancellationToken cancellation)
    {
        using var servers = new ServerPool(run.Testbed);
        foreach (Scenario scenario in Plan(run).Where(scenario => scenario.Rows.Count > 0))
        {
            if (!GoesOnAfter(await new ScenarioRunner(run, scenario, servers, cancellation).RunAsync(result)))
                break;
        }
    }

    protected virtual bool GoesOnAfter(ScenarioResult scenario) => true;

    /// <summary>The points of a sweep, which a flag narrows to its one value.</summary>
    protected static T[] Points<T>(T? given, params T[] points)
        where T : struct => given is { } only ? [only] : points;

    protected static TimeSpan Estimate(IEnumerable<Scenario> plan, CompareRun run)
    {
        // A slice ends with its last reply, and under load a reply takes several times as long as it does alone.
        double waitSeconds = 8 * run.ReplyTime.TotalSeconds;
        double seconds = 0;
        bool wasInService = false;
        IReadOnlyList<RowPlan> running = [];
        foreach (Scenario scenario in plan)
        {
            RowPlan[] cold = scenario.IsInService && !wasInService && run.Cores != run.ServiceCores
                ? [.. scenario.Rows]
                : [.. scenario.Rows.Where(row => !row.Trial.NeedsNewServer).ExceptBy(running.Select(ServerPool.KeyOf), ServerPool.KeyOf)];
            wasInService = scenario.IsInService;
            seconds += cold.Sum(row => row.Contender.App?.Facts?.StartTime.TotalSeconds ?? StartSeconds);
            seconds += cold.Length > 0 && !run.Settings.NoWarmUp ? WarmUp.MostSeconds(cold.Length, scenario.HasUsersApp, waitSeconds) : 0;
            seconds += scenario.HasShortSlices
                ? run.SecondsFor(scenario) + (scenario.Rows.Count * waitSeconds)
                : scenario.Schedule.Rounds * scenario.Rows.Sum(row => row.Trial.EstimateSeconds(scenario.Schedule.SliceSeconds) + waitSeconds)
                    * (scenario is { HasUsersApp: true, Rows.Count: 1 } ? 2 : 1);
            running = scenario.Rows;
        }

        return TimeSpan.FromSeconds(seconds);
    }

    /// <summary>A suite's workload, with the user's flags applied to it.</summary>
    protected Workload WorkloadOf(Workload defaults, CompareRun run)
    {
        if (run.Settings.ChosenProtocol is { } protocol && protocol != defaults.Protocol)
            throw CliException.Usage($"{run.Settings.ProtocolFlag} doesn't fit the {Name} suite. Leave --Suite out to describe a workload of your own.");

        // The tool's own servers get a certificate made for the run. A user's program may have its own.
        bool usesOwnCertificate = (run.Settings.UsesTls || defaults.Tls is not null) && run.Apps.Count == 0 && run.StartsServers;
        if (usesOwnCertificate && run.Targets.Count > 0)
            throw CliException.Usage("With TLS, a --Target and the tool's own servers have different certificates. Add --Models None, and leave --Suite out.");

        Workload workload = run.Settings.ApplyTo(defaults with { Tls = usesOwnCertificate ? run.Testbed.Certificate.Trust : null });

        // Over loopback, to a process that the tool has just started, there is nobody else to pose as the server.
        if (workload.Tls is { Authorities: null } tls && run.Apps.Count > 0 && run.Settings is { Target: [], LoadVia: [] })
            workload = workload with { Tls = tls with { Insecure = true } };
        return workload with { Threads = run.Settings.Threads ?? run.LoadThreads };
    }

    /// <summary>Refuses a flag whose value the suite would override.</summary>
    protected void Refuse(string flag, bool isGiven)
    {
        if (isGiven)
            throw CliException.Usage($"The {Name} suite sets --{flag} itself. Leave --Suite out to describe a workload of your own.");
    }
}
