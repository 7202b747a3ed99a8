using System.Collections;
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

        // Weakest first: the last setting of an option is the one that counts.
        List<Setting> settings = [.. environment.Settings, .. typed];
        settings.FindLast(setting => setting.Option == OptionTable.Config)?.ApplyTo(options);
        if (options.Config is { } path)
            settings.InsertRange(0, ConfigFile.Read(path));

        List<Setting> winners = [.. settings.GroupBy(setting => setting.Option, (_, same) => same.Last())];
        foreach (Setting setting in winners.OrderBy(setting => setting.Option != OptionTable.Model))
        {
            // A value that is ignored must still be a good one.
            setting.ApplyTo(setting.Option.IsUsedBy(edition.FixedModel ?? options.Engine.Model) ? options : new ServerOptions());
        }

        if (Enum.GetValues<ServicePortName>().All(port => options.PlaceOf(port).IsOff) && !options.CheckHealth)
            throw new OptionException("Port is off, and so is every other service's port: there is nothing to serve.");

        options.Security.ReadFiles();
        return new ParsedOptions(options, edition, [.. winners.Select(setting => setting.Option)], environment.ForeignVariables);
    }
}
