using TcpKv.Cli.Reports;
using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Compare;

/// <summary>Notices what spoils a run, and says so in its results.</summary>
internal static class RunConditions
{
    private const double SaturatedPercent = 85;
    private const double OtherLoadPercent = 8;
    private const double SpinningPercent = 50;

    /// <summary>Descriptors that a process needs besides its connections, the server's own reserve included.</summary>
    private const int SpareFiles = 700;

    public static void ReviewMachine(CompareRun run)
    {
        if (MachineFacts.IsDebugBuild)
            run.Warn("This is a Debug build, which keeps its assertions. Measure with dotnet run -c Release.");
        if (KernelFiles.CpuQuota() < 2)
            run.Warn("The container's CPU quota is under two cores, so the kernel pauses servers and load together. Rates and latencies mean little.");
        if (!run.Cores.IsSeparate && run.Settings is { LoadVia: [], LoadCommand: null, Regime: not RegimeChoice.Service })
            run.Warn("Servers and load share the same cores, so they slow each other. Server CPU per request suffers least from that.");
        if (run.Cores.SharesPhysicalCore)
            run.Warn("Servers and load run on two hardware threads of one physical core, so they slow each other.");
        if (run.Settings.NoWarmUp)
            run.Warn("There was no warm-up, so the figures include the time that the runtime took to compile the servers.");
        if (List(MachineFacts.VariableNames.Where(ChildProcess.IsServerVariable)) is not "" and string withheld)
            run.Warn($"The servers were started without {withheld}, which would have changed their options.");
    }

    /// <summary>A limit of the machine that a trial would hit, and that must not be taken for a contender's failure.</summary>
    public static string? WhyNotRunnable(Trial trial, CompareRun run)
    {
        string needs = $"{Count(trial.Connections, "connection")} need";
        string? cause = KernelFiles.OpenFileLimit() is { } files && trial.Connections + SpareFiles > files
            ? $"{needs} an open-file limit of {Number(trial.Connections + SpareFiles)}, and it is {Number(files)}. Raise it with ulimit -n."
            : KernelFiles.LocalPortCount() is { } ports && trial.Connections > ports
                ? $"{needs} as many local ports, and there are {Number(ports)}. Widen net.ipv4.ip_local_port_range."
                : null;
        if (cause is not null)
            run.Warn(cause);
        return cause;
    }

    /// <summary>Where the load client is the limit, the rates measure the client, so the server's CPU per request decides the ranking.</summary>
    public static void ChooseRanking(ScenarioResult scenario) =>
        scenario.RankBy = (PacedByLoad(scenario).Any() && Measured(scenario).All(entry => entry.Estimate(Metrics.CpuPerRequest) is not null)
            ? Metrics.CpuPerRequest
            : Metrics.Rate).Key;

    public static void Review(ScenarioResult scenario, CompareRun run)
    {
        if (scenario.Regime == Regime.Service && Measured(scenario).Exists(entry => entry.Estimate(Metrics.Rate)?.Median < scenario.OfferedRate / 2))
            run.Warn("A contender answered under half of the rate, so the figures in service are those of an overloaded machine.");
        if (scenario.Regime != Regime.Service && scenario.Columns.Contains(Metrics.Rate.Key) && PacedByLoad(scenario).Any())
        {
            scenario.Notes.Add(scenario.RankBy == Metrics.CpuPerRequest.Key
                ? "The load client set the pace for the fastest, so server CPU per request decides the ranking."
                : "The load client set the pace for the fastest, so their rates are lower bounds.");
            run.Warn("The load client was saturated, so the highest rates understate the servers. More cores or a second machine would show them.");
        }

        foreach (Entry entry in scenario.Entries)
        {
            if (Ranking.LeftClientsUnserved(entry))
                entry.Notes.Add("It never served some of its clients, so it is not ranked and ran no further round.");
            if (entry.Estimate(Metrics.IdleCpuPercent)?.Median > SpinningPercent)
                entry.Notes.Add("It keeps a core busy even when no client sends anything.");
        }

        if (Statistics.Estimate(scenario.Entries.SelectMany(entry => entry.Values(Metrics.OtherLoad.Key))) is { Median: > OtherLoadPercent and var percent })
        {
            scenario.Notes.Add($"Other programs took {Percent(percent / 100)} of the cores.");
            run.Warn("Other programs were using the machine, which disturbs rates and latencies most.");
        }

        if (KernelFiles.PortsWaiting() > KernelFiles.LocalPortCount() / 2)
            run.Warn("Closed connections hold over half of the local ports, which slows new ones. Set net.ipv4.tcp_tw_reuse to 2.");
    }

    private static List<Entry> Measured(ScenarioResult scenario) => new Ranking(scenario, Metrics.Rate).Ranked;

    private static IEnumerable<Entry> PacedByLoad(ScenarioResult scenario) =>
        Measured(scenario).Where(entry => entry.Estimate(Metrics.LoadBusy)?.Median >= SaturatedPercent);
}
