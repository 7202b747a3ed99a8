using System.ComponentModel;
using Spectre.Console;
using Spectre.Console.Cli;

namespace TcpKv.Cli.Reports;

internal sealed class ReportSettings : CommandSettings
{
    [CommandArgument(0, "<RESULTS>")]
    [Description("A results.json of tcpkv compare, or its directory.")]
    public string Results { get; init; } = "";

    [CommandArgument(1, "[LATER]")]
    [Description("The results of a later run: shows what changed beyond the noise.")]
    public string? Later { get; init; }

    [CommandOption("--Output <DIR>")]
    [Description("Where to write the report, or changes.md. A report goes beside its results.json by default.")]
    public string? Output { get; init; }

    [CommandOption("--FailOnRegression")]
    [Description("Exit with status 1 if the later run has a regression.")]
    public bool FailOnRegression { get; init; }

    [CommandOption("--TolerancePercent <PERCENT>")]
    [Description("How far apart the two runs' confidence intervals must be for a change to count.")]
    [DefaultValue(5.0)]
    public double TolerancePercent { get; init; }

    public override ValidationResult Validate() => Flag.ToResult(
        Flag.Outside(TolerancePercent, 0, 1000)
        ?? (FailOnRegression && Later is null ? "--FailOnRegression needs two results files: the earlier, then the later." : null));
}

/// <summary><c>tcpkv report</c>: redraws the report of a run, or shows what changed between two.</summary>
internal sealed class ReportCommand(IAnsiConsole console) : Command<ReportSettings>
{
    private readonly TerminalReport _terminal = new(console);

    public override int Execute(CommandContext context, ReportSettings settings, CancellationToken cancellationToken)
    {
        string path = ResultsFile.Locate(settings.Results);
        RunResults results = ResultsFile.Load(path);
        RunResults? later = settings.Later is null ? null : ResultsFile.Load(ResultsFile.Locate(settings.Later));
        if (settings.Output is not null)
            ReportFiles.Prepare(settings.Output);
        return later is null ? Redraw(results, path, settings.Output) : ShowChanges(new Changes(results, later, settings.TolerancePercent / 100), settings);
    }

    private int Redraw(RunResults results, string path, string? output)
    {
        results.Suites.ForEach(suite => _terminal.WriteSuite(suite, results));
        _terminal.WriteConclusion(results);

        // A file under another name may lie beside a different run's report, which must not be replaced unasked.
        string? directory = output ?? (Path.GetFileName(path) == ResultsFile.Name ? Path.GetDirectoryName(Path.GetFullPath(path)) : null);
        if (directory is null)
        {
            _terminal.WriteLine("Add --Output DIR to write the report's files.");
            return ExitCodes.Success;
        }

        if (Path.GetFullPath(Path.Combine(directory, ResultsFile.Name)) != Path.GetFullPath(path))
            ResultsFile.Save(results, directory);
        _terminal.WriteLine(ReportFiles.Draw(results, directory));
        return ExitCodes.Success;
    }

    private int ShowChanges(Changes changes, ReportSettings settings)
    {
        changes.Tables.ForEach(_terminal.WriteTable);
        _terminal.WriteList(changes.Notes);
        _terminal.WriteLine(changes.Conclusion);
        if (settings.Output is not null)
            File.WriteAllText(Path.Combine(settings.Output, "changes.md"), MarkdownReport.Of(changes));

        if (!settings.FailOnRegression)
            return ExitCodes.Success;

        // A gate that compared nothing must not pass.
        return changes.Regressions > 0 ? ExitCodes.Failure : changes.Compared == 0 ? ExitCodes.Usage : ExitCodes.Success;
    }
}
