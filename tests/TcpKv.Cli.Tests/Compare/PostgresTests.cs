using System.Text.RegularExpressions;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>The README's comparison, on the example that calls a database.</summary>
public sealed class PostgresTests : AppComparison
{
    [SkippableFact]
    public async Task By_default_three_copies_with_Npgsqls_default_pool_fit_a_stock_PostgreSQL()
    {
        Programs.Require("pg_ctlcluster", "postgresql");

        using var run = new ProgramRun(
            "env", $"PGPORT={FreePort.Find()}", Examples.Script("Orders", "with-postgres"),
            Examples.ToolPath, "compare", "--App", Examples.Program("Orders"), "--Url", "/products/7", "--Rate", "100", "--Output", Folder.Path,
            "--Quick", "--NoWarmUp", "--NoPinning", "--Rounds", "1", "--DurationSeconds", "0.2", "--TimeoutSeconds", "60", "--StartTimeoutSeconds", "60");
        await run.Process.WaitForExitAsync().WaitAsync(TimeSpan.FromMinutes(5));

        Assert.Contains("No verdict: The run has 1 round, and a verdict needs 6.", run.Output);
        Assert.Equal([(Regime.Service, 3), (Regime.Peak, 3)], Scenarios.Select(table => (table.Regime!.Value, table.Entries.Count)));
        Assert.All(Scenarios.SelectMany(table => table.Entries), row => Assert.True(row is { Failure: null, Pooled: { Requests: > 0, Errors: 0 } }, run.Output));

        // A run this brief doesn't fill the pools. In a long one, each connection of the load can hold one of the database's 100.
        Assert.All(Scenarios, table => Assert.InRange(3 * int.Parse(Regex.Match(table.Description, @"(\d+) connections").Groups[1].Value, null), 3 * 8, 100));
    }
}
