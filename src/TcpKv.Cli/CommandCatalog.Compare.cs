using Spectre.Console.Cli;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli;

internal static partial class CommandCatalog
{
    static partial void AddCompareCommands(IConfigurator config)
    {
        config.AddCommand<ReportCommand>("report")
            .WithDescription("Redraw the report of a comparison, or show what changed between two.")
            .WithExample("report", "results/results.json")
            .WithExample("report", "before.json", "after.json", "--FailOnRegression");
    }
}
