using Spectre.Console.Cli;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>The commands that make a comparison and draw it.</summary>
internal static class CompareCommands
{
    public static void AddTo(IConfigurator config)
    {
        config.AddCommand<CompareCommand>("compare")
            .WithDescription("Measure each I/O model against Kestrel on this machine.")
            .WithExample("compare", "--Quick", "--Output", "results")
            .WithExample("compare", "--Connections", "1000", "--Pipeline", "8", "--ReadShare", "0.9")
            .WithExample("compare", "--Suite", "Latency", "--Target", "mine=127.0.0.1:7000");
        config.AddCommand<ReportCommand>("report")
            .WithDescription("Redraw the report of a comparison, or show what changed between two.")
            .WithExample("report", "results/results.json")
            .WithExample("report", "before.json", "after.json", "--FailOnRegression");
    }
}
