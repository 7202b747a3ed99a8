using System.Text.RegularExpressions;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>The README's comparison, on the example that calls a database.</summary>
public sealed class PostgresTests : AppComparison
{
    [SkippableFact]
    public async Task The_defaults_measure_a_service_with_Npgsqls_default_pool_on_a_stock_PostgreSQL()
    {
        Programs.Require("pg_ctlcluster", "postgresql");

        // The warm-up runs at full speed on every connection, so it fills the copies' pools as the peak would.
        using var run = new ProgramRun(
            "env", $"PGPORT={FreePort.Find()}", Examples.Script("Orders", "with-postgres"),
            Examples.ToolPath, "compare", "--App", Examples.Program("Orders"), "--Url", "/products/7", "--Rate", "200", "--Quick", "--Regime", "Service", "--Output", Folder.Path);
        await run.Process.WaitForExitAsync().WaitAsync(TimeSpan.FromMinutes(5));

        Assert.True(File.Exists(Folder.File(ResultsFile.Name)), run.Output);
        RunResults results = ResultsFile.Load(Folder.File(ResultsFile.Name));
        List<Entry> rows = [.. results.AllScenarios().SelectMany(scenario => scenario.Entries)];
        Assert.True(rows.Count == 3 && rows.TrueForAll(row => row.Works() && row.Pooled!.Errors == 0 && row.Rounds.Count >= Evidence.LeastRounds), run.Output);

        // Where other tests keep the machine busy, no verdict may be the true answer, but only for a cause that a busy machine can have.
        Advice advice = Assert.Single(Advice.For(results));
        bool wasBusy = results.Warnings.Exists(warning => warning.StartsWith("Other programs", StringComparison.Ordinal));
        bool blamesNoise = Regex.IsMatch(advice.Text, "too noisy|can't tell whether the change was the cause|answered only|too little to judge");
        Assert.True(advice.Kind != AdviceKind.NoVerdict || (wasBusy && blamesNoise), run.Output);
        Assert.Equal(advice.Kind == AdviceKind.NoVerdict ? ExitCodes.Failure : ExitCodes.Success, run.Process.ExitCode);
    }
}
