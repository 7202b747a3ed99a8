using Spectre.Console.Cli;
using Spectre.Console.Cli.Help;
using Spectre.Console.Rendering;

namespace TcpKv.Cli;

/// <summary>The commands and flags that the parser knows. It shows them only to whoever writes its help.</summary>
internal sealed class CommandCatalog : IHelpProvider
{
    private IReadOnlyList<ICommandInfo> _commands = [];

    public IEnumerable<string> Commands => _commands.Where(command => !command.IsHidden).Select(command => command.Name);

    public static CommandCatalog Of(Action<IConfigurator> configure)
    {
        var catalog = new CommandCatalog();
        var app = new CommandApp();
        app.Configure(config =>
        {
            configure(config);
            config.SetHelpProvider(catalog);
        });
        app.Run(["--help"]);
        return catalog;
    }

    public IEnumerable<string> FlagsOf(string command) => _commands
        .Where(known => known.Name.Equals(command, StringComparison.OrdinalIgnoreCase))
        .SelectMany(known => known.Parameters.OfType<ICommandOption>())
        .Where(flag => !flag.IsHidden)
        .SelectMany(flag => flag.LongNames);

    IEnumerable<IRenderable> IHelpProvider.Write(ICommandModel model, ICommandInfo? command)
    {
        _commands = model.Commands;
        return [];
    }
}
