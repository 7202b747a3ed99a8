using Spectre.Console.Cli;
using TcpKv.Cli.ReadLog;

namespace TcpKv.Cli;

internal static partial class CommandCatalog
{
    static partial void AddIngestCommands(IConfigurator config) => ReadLogCommand.Register(config);
}
