using System.Collections;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Services.Hosting;

namespace TcpKv.Services.Options;

/// <summary>The options in force, from all three sources, and what the start-up log has to say about them.</summary>
internal sealed record ParsedOptions(
    ServerOptions Options, ServerEdition Edition, IReadOnlyList<Option> Given, IReadOnlyList<string> ForeignVariables)
{
    /// <exception cref="OptionException">The user made a mistake.</exception>
    public static ParsedOptions Parse(IEnumerable<string> arguments, IDictionary variables, ServerEdition edition)
    {
        List<Setting> typed = CommandLine.Read(arguments);
        var environment = new EnvironmentSettings(variables);
        var options = new ServerOptions();

        // The sources are listed from the weakest to the strongest, because the last setting of an option is the one that counts.
        List<Setting> settings = [.. environment.Settings, .. typed];
        settings.FindLast(setting => setting.Option == OptionTable.Config)?.ApplyTo(options);
        if (options.Config is { } path)
            settings.InsertRange(0, ConfigFile.Read(path));

        List<Setting> winners = [.. settings.GroupBy(setting => setting.Option, (_, same) => same.Last())];
        foreach (Setting setting in winners.OrderBy(setting => setting.Option != OptionTable.Model))
        {
            // A value that the model ignores is still checked, by applying it to options that are then dropped.
            setting.ApplyTo(setting.Option.IsUsedBy(edition.FixedModel ?? options.Engine.Model) ? options : new ServerOptions());
        }

        UseInheritedSockets(options, new SocketActivation(name => variables[name] as string));
        if (Enum.GetValues<ServicePortName>().All(port => options.AddressOf(port).IsOff) && !options.CheckHealth)
            throw new OptionException("Port is off, and so is every other service's port: there is nothing to serve.");

        options.Security.ReadFiles();
        return new ParsedOptions(options, edition, [.. winners.Select(setting => setting.Option)], environment.ForeignVariables);
    }

    // A socket that no port took would queue its clients for ever, and a guess might open the store to them.
    private static void UseInheritedSockets(ServerOptions options, SocketActivation sockets)
    {
        string[] ports = Enum.GetNames<ServicePortName>();
        if (sockets.Names.Except(ports, StringComparer.OrdinalIgnoreCase).FirstOrDefault() is { } stray)
        {
            throw new OptionException(
                $"LISTEN_FDNAMES calls a socket '{stray}'. Each must be named after its port: {string.Join(", ", ports)}. In a socket unit, that is FileDescriptorName.");
        }

        options.Port = sockets.Find(nameof(options.Port)) ?? options.Port;
        options.CoTcpPort = sockets.Find(nameof(options.CoTcpPort)) ?? options.CoTcpPort;
        options.IngestPort = sockets.Find(nameof(options.IngestPort)) ?? options.IngestPort;
        options.HeartbeatPort = sockets.Find(nameof(options.HeartbeatPort)) ?? options.HeartbeatPort;
    }
}
