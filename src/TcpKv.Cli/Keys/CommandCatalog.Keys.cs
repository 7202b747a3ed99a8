using Spectre.Console.Cli;
using TcpKv.Cli.Keys;

namespace TcpKv.Cli;

internal static partial class CommandCatalog
{
    static partial void AddClientCommands(IConfigurator config)
    {
        config.AddCommand<GetCommand>("get")
            .WithDescription("Print a key's value, or save it to a file.")
            .WithExample("get", "greeting")
            .WithExample("get", "photo", "--Output", "photo.jpg", "--Protocol", "CoTcp", "--Port", "7001");
        config.AddCommand<SetCommand>("set")
            .WithDescription("Store a value from the command line, a file or standard input.")
            .WithExample("set", "greeting", "hello")
            .WithExample("set", "photo", "--Input", "photo.jpg", "--Protocol", "CoTcp", "--Port", "7001");
        config.AddCommand<DeleteCommand>("delete")
            .WithDescription("Remove a key. This needs CoTCP.")
            .WithExample("delete", "greeting", "--Protocol", "CoTcp", "--Port", "7001");
    }
}
