namespace TcpKv.Services.Options;

/// <summary>Reads <c>--Name value</c> and <c>--Name=value</c>.</summary>
/// <remarks>The platform's own provider passes over stray words and a last option with no value, so a typing mistake would go unseen.</remarks>
internal static class CommandLine
{
    private const string Origin = "on the command line";
    private const string Dashes = "--";

    public static bool AsksForHelp(IEnumerable<string> arguments) =>
        arguments.Any(word => word.ToUpperInvariant() is "--HELP" or "-H" or "-?");

    public static List<Setting> Read(IEnumerable<string> arguments)
    {
        var settings = new List<Setting>();
        var words = new Queue<string>(arguments);
        while (words.TryDequeue(out string? word))
        {
            if (!IsName(word))
                throw new OptionException($"Unexpected argument {Setting.Quote(word)}. Options look like --Name value; --help lists them.");

            string[] parts = word[Dashes.Length..].Split('=', 2);
            Option option = Setting.FindOption(parts[0], Origin);
            settings.Add(new Setting(option, parts.Length == 2 ? parts[1] : TakeValue(words, option), Origin));
        }

        return settings;
    }

    private static string TakeValue(Queue<string> words, Option option) => words.TryDequeue(out string? value) && !IsName(value)
        ? value
        : throw new OptionException($"--{option.Name} needs a value: {option.Expected}.");

    private static bool IsName(string word) => word.StartsWith(Dashes, StringComparison.Ordinal);
}
