using System.Text.RegularExpressions;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary><c>--LoadCommand</c>: the user's own client against each contender.</summary>
internal sealed partial class CommandSuite : Suite
{
    public override string Name => "Custom";

    public override string Description => "Your own server and your own client. A client that exits with any status but 0 fails the contender.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        CompareSettings settings = run.Settings;
        List<string> words = Flag.Parse(nameof(settings.LoadCommand), () => CommandWords.Split(settings.LoadCommand!));
        if (Assignment().IsMatch(words[0]))
            throw CliException.Usage("No shell reads --LoadCommand. To set a variable, export it first, or begin the command with env.");
        string[] ports = [.. AppPorts.NamedIn(words)];
        if (ports.Length == 0)
            throw CliException.Usage($"--LoadCommand needs {AppPorts.Main} where the server's port goes: each contender has its own.");
        if (run.Apps.SelectMany(app => ports.Except([AppPorts.Main, .. AppPorts.NamedIn(app.Words)])).FirstOrDefault() is { } unknown)
            throw CliException.Usage($"--LoadCommand has {unknown}, and the command of --App doesn't.");

        var trial = new CommandTrial(words, TimeSpan.FromSeconds(settings.LoadTimeoutSeconds), settings.UsesTls);
        yield return Scenario.Of("Your load command", trial, run.WorkloadContenders(), run.ScheduleOf(new(9, 2), quick: new(Evidence.LeastRounds, 2))) with
        {
            Headline = true,
            Regime = Regime.Service,
            RankBy = Metrics.CpuPerRun,
            Columns = [Metrics.RunTime, Metrics.Cores, Metrics.Memory, Metrics.Threads],
            Charts = [Metrics.CpuPerRun, Metrics.RunTime],
        };
    }

    /// <summary>The tool can't know how long a run takes, so it announces their number.</summary>
    public int MostRuns(CompareRun run) =>
        Plan(run).Sum(scenario => scenario.Rows.Count * (scenario.Schedule.Rounds + (run.Settings.NoWarmUp ? 0 : WarmUp.MaxSlicesWhileCompiling)));

    [GeneratedRegex(@"^\w+=")]
    private static partial Regex Assignment();
}
