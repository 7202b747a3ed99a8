using System.Collections;
using TcpKv.Engine;

namespace TcpKv.Services.Options;

/// <summary>The options in force, from all three sources, and what the start-up log has to say about them.</summary>
internal sealed record ParsedOptions(
    ServerOptions Options, bool IsBaseline, IReadOnlyList<Option> Given, IReadOnlyList<string> ForeignVariables)
{
    /// <exception cref="OptionException">The user made a mistake.</exception>
    public static ParsedOptions Parse(IEnumerable<string> arguments, IDictionary variables, bool isBaseline)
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
            setting.ApplyTo(MayBeUsed(setting.Option, isBaseline ? null : options.Engine.Model) ? options : new ServerOptions());
        }

        return new ParsedOptions(options, isBaseline, [.. winners.Select(setting => setting.Option)], environment.ForeignVariables);
    }

    // What Auto stands for is only known once the engine has started.
    private static bool MayBeUsed(Option option, IoModel? model) => model == IoModel.Auto || option.IsUsedBy(model);
}
