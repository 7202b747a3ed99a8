using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary><c>tcpkv compare</c>: runs the chosen suites, and reports on them.</summary>
internal sealed class CompareCommand(IAnsiConsole console) : AsyncCommand<CompareSettings>
{
    private readonly TerminalReport _terminal = new(console);
    private readonly ProgressLine _progress = new(console);

    public override async Task<int> ExecuteAsync(CommandContext context, CompareSettings settings, CancellationToken cancellationToken)
    {
        if (context.Remaining.Raw.Count > 0)
            throw CliException.Usage("Nothing reads the words after --. A program's arguments go inside the quotes of --App or --LoadCommand.");

        settings.ReadRequestFile(sentence => _terminal.WriteLine(sentence), cancellationToken);
        RequireTemporaryFolder();
        using var run = new CompareRun(settings, QuotedCommand.Of(context.Arguments), _progress);
        RefuseWhatCannotRun(run);
        try
        {
            await run.PrepareAsync(cancellationToken);
            if (run.Results.Failure is null)
            {
                Announce(run);
                await RunSuitesAsync(run, cancellationToken);
            }
        }
        catch (CompareException error)
        {
            throw new CliException(error.Message);
        }

        run.Save();
        _terminal.WriteConclusion(run.Results);
        _terminal.WriteLine(settings.Output is { } directory ? ReportFiles.Draw(run.Results, directory) : "Add --Output DIR for a report with charts.");
        return ExitCodeFor(run.Results);
    }

    /// <summary>The servers report to the tool through files there.</summary>
    private static void RequireTemporaryFolder()
    {
        try
        {
            Directory.CreateTempSubdirectory("tcpkv-").Delete();
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            string variable = OperatingSystem.IsWindows() ? "TMP" : "TMPDIR";
            throw new CliException($"Cannot write to the temporary folder {Path.GetTempPath()}. Set the environment variable {variable} to a folder that you can write to.");
        }
    }

    private static void RefuseWhatCannotRun(CompareRun run)
    {
        // Planning checks the flags.
        foreach (Suite suite in run.Suites)
            suite.Estimate(run);

        if (run.Targets.Count > 0 && !run.Suites.SelectMany(RowsOf).Any(row => row.Contender.Kind == ContenderKind.Target))
            throw CliException.Usage("--Target can't join a suite that sets the server's options. Leave --Suite out, and describe the workload with --Protocol.");
        if (run.Settings.LoadVia.Length > 0 && SuiteWith(trial => !trial.CanRunRemotely) is { } local)
            throw CliException.Usage($"The {local.Name} suite has trials that make their own load, so it can't use --LoadVia.");
        if (run.Settings.UsesTls && SuiteWith(trial => !trial.UsesTls) is { } plain)
            throw CliException.Usage($"The {plain.Name} suite has trials with no TLS. Leave --Suite out, and describe the workload with flags.");
        if (run.Settings.Output is { } directory)
            ReportFiles.Prepare(directory);

        IEnumerable<RowPlan> RowsOf(Suite suite) => suite.Plan(run).SelectMany(scenario => scenario.Rows);

        Suite? SuiteWith(Func<Trial, bool> isUnfit) =>
            run.Suites.FirstOrDefault(suite => suite is ScaleSuite || RowsOf(suite).Any(row => isUnfit(row.Trial)));
    }

    private async Task RunSuitesAsync(CompareRun run, CancellationToken cancellation)
    {
        try
        {
            foreach (Suite suite in run.Suites)
                await RunSuiteAsync(suite, run, cancellation);
            run.Results.Completed = true;
        }
        catch (OperationCanceledException) when (cancellation.IsCancellationRequested)
        {
            // The rounds that were finished are reported.
        }
        finally
        {
            run.Testbed.Use(CorePlan.Shared);
        }
    }

    private void Announce(CompareRun run)
    {
        TimeSpan time = _progress.Elapsed + TimeSpan.FromSeconds(run.Suites.Sum(suite => suite.Estimate(run).TotalSeconds));
        string length = run.Suites is [CommandSuite command]
            ? $"runs your load command up to {Wording.Count(command.MostRuns(run), "time")}"
            : $"takes up to about {Wording.Duration(time.TotalSeconds < 90 ? time : TimeSpan.FromMinutes(Math.Ceiling(time.TotalMinutes)))}";
        _terminal.WriteLine($"Running {Wording.List(run.Suites.Select(suite => suite.Name))}, which {length}. Ctrl+C keeps the finished rounds.");
        bool measuresInService = run.Settings.Regime != RegimeChoice.Peak && run.Suites.Any(suite => suite is WorkloadSuite);
        string inService = measuresInService && run.Cores != run.ServiceCores ? " In service, both share all cores." : "";
        _terminal.WriteLine($"{run.Results.Machine[RunResults.ProcessorFact]}; {run.Cores}.{inService}");
        RunConditions.ReviewMachine(run);
        _terminal.WriteWarnings(run.Results.Warnings);
    }

    private async Task RunSuiteAsync(Suite suite, CompareRun run, CancellationToken cancellation)
    {
        var result = new SuiteResult { Name = suite.Name, Description = suite.Description };
        run.Results.Suites.Add(result);
        run.Testbed.Use(run.Cores);
        try
        {
            await suite.RunAsync(run, result, cancellation);
        }
        finally
        {
            _progress.Clear();
            result.Scenarios.RemoveAll(scenario => scenario.Entries.TrueForAll(entry => entry.Works() && entry.Rounds.Count == 0));
            run.Save();
            _terminal.WriteSuite(result, run.Results);
        }
    }

    internal static int ExitCodeFor(RunResults results)
    {
        if (results is { Completed: false, Failure: null })
            return ExitCodes.Interrupted;

        List<Entry> entries = [.. results.AllEntries()];
        bool hasFailed = Verdict.IsMissing(results) || entries.Exists(entry => entry.Failure is not null) || entries.TrueForAll(entry => entry.Rounds.Count == 0);
        return hasFailed ? ExitCodes.Failure : ExitCodes.Success;
    }
}
