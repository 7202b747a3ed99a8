using System.Globalization;
using Spectre.Console;
using TcpKv.Cli.Compare;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Tests.Compare;

/// <summary>Made-up results, and a way to run the tool on them.</summary>
internal static class Samples
{
    public static string Fixture(string name) => Path.Combine(AppContext.BaseDirectory, "Compare", "Fixtures", name);

    /// <summary>Seven rounds that scatter by 1% around a rate.</summary>
    public static Entry Steady(string name, double rate, ContenderKind kind = ContenderKind.Model) =>
        EntryOf(name, Enumerable.Range(-3, 7).Select(step => rate * (1 + (step / 300.0)))) with { Kind = kind };

    public static Entry EntryOf(string name, IEnumerable<double> rates) => new()
    {
        Name = name,
        Rounds = [.. rates.Select(rate => new Reading { [Metrics.Rate] = rate, [Metrics.P99] = 1e7 / rate }.ByKey())],
    };

    public static RunResults Run(params Entry[] entries) => new()
    {
        Command = "tcpkv compare",
        StartedAt = DateTimeOffset.UnixEpoch,
        Completed = true,
        Metrics = [Metrics.Rate, Metrics.P99, Metrics.Unserved],
        Suites =
        [
            new SuiteResult
            {
                Name = "Kv",
                Description = "A suite.",
                Scenarios =
                [
                    new ScenarioResult
                    {
                        Name = "Reads",
                        Description = "A workload.",
                        RankBy = Metrics.Rate.Key,
                        Baseline = "Kestrel",
                        Columns = [Metrics.Rate.Key, Metrics.P99.Key],
                        Charts = [Metrics.Rate.Key, Metrics.P99.Key],
                        Entries = [.. entries],
                    },
                ],
            },
        ],
    };

    /// <summary>Waits until the processes whose ids are the lines of a file have ended.</summary>
    public static void AwaitEnd(string idFile) => Assert.All(File.ReadAllLines(idFile), id =>
        Wait.Until(() => ProgramRun.Succeed("sh", "-c", $"ps -o stat= -p {id} || true") is "" or ['Z', ..], $"process {id} to end"));

    public static async Task<(int Status, string Output)> ToolAsync(params string[] arguments)
    {
        using var output = new StringWriter(CultureInfo.InvariantCulture);
        var settings = new AnsiConsoleSettings { Out = new AnsiConsoleOutput(output), Ansi = AnsiSupport.No, Interactive = InteractionSupport.No };
        int status = await Tool.RunAsync(arguments, AnsiConsole.Create(settings), output, CancellationToken.None);
        return (status, output.ToString());
    }
}
