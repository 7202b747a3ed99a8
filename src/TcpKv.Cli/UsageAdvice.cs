using System.Text.RegularExpressions;
using TcpKv.Services.Options;

namespace TcpKv.Cli;

/// <summary>Rewords the parser's errors, which offer no way out, and speak of .NET types where the user typed a flag.</summary>
internal sealed partial class UsageAdvice(IReadOnlyList<string> args, CommandCatalog catalog)
{
    /// <summary>What the parser puts in place of a value that is missing.</summary>
    private const string NoValue = "__default_command";

    private string? Command => catalog.Commands.FirstOrDefault(name => name.Equals(args[0], StringComparison.OrdinalIgnoreCase));

    private string Help => Command is null ? "'tcpkv --help' lists the commands." : $"'tcpkv {Command} --help' lists the flags.";

    public string For(string parserMessage)
    {
        if (UnknownWord().Match(parserMessage) is { Success: true } unknown)
        {
            string word = unknown.Groups["word"].Value;
            return unknown.Groups["kind"].Value == "command" ? ForUnknownCommand(word) : ForUnknownFlag(word);
        }

        return BadValue().Match(parserMessage) is { Success: true } bad
            ? ForBadValue(bad.Groups["value"].Value, bad.Groups["choices"].Value)
            : parserMessage;
    }

    private string ForUnknownCommand(string word)
    {
        if (Command is not null)
            return $"Unexpected argument {Setting.Quote(word)}. {Help}";

        string advice = Spelling.Nearest(word, catalog.Commands) is { } near ? $"Did you mean {near}?" : Help;
        return $"Unknown command {Setting.Quote(word)}. {advice}";
    }

    private string ForUnknownFlag(string word)
    {
        // After one dash the parser reads each letter as a flag, and complains of the first.
        if (word.Length == 1 && args.FirstOrDefault(arg => arg.StartsWith($"-{word}", StringComparison.Ordinal)) is { } typed)
            word = typed[1..];

        IEnumerable<string> flags = Command is null ? ["help", "version"] : catalog.FlagsOf(Command).Append("help");
        string? near = Spelling.Nearest(word, flags)
            ?? flags.FirstOrDefault(flag => word.Length > 2 && flag.StartsWith(word, StringComparison.OrdinalIgnoreCase));
        return $"Unknown option {Setting.Quote(word)}. {(near is null ? Help : $"Did you mean --{near}?")}";
    }

    private string ForBadValue(string value, string choices)
    {
        string[] words = [.. args.SelectMany(arg => IsFlag(arg) ? arg.Split('=', 2) : [arg]), NoValue];
        string? flag = words.Zip(words.Skip(1))
            .Where(pair => IsFlag(pair.First) && pair.Second == value)
            .Select(pair => pair.First)
            .FirstOrDefault();
        string problem = value == NoValue ? "needs a value" : $"can't be {Setting.Quote(value)}";
        string[] names = choices.Replace("'", "", StringComparison.Ordinal).Split(", ", StringSplitOptions.RemoveEmptyEntries);
        return $"{flag ?? "A flag"} {problem}. {(names.Length > 0 ? $"It takes one of {string.Join(", ", names)}." : Help)}";

        static bool IsFlag(string word) => word.StartsWith("--", StringComparison.Ordinal);
    }

    [GeneratedRegex(@"^(?:Unknown|Unexpected) (?<kind>command|option) '(?<word>.*)'\.$", RegexOptions.Singleline)]
    private static partial Regex UnknownWord();

    [GeneratedRegex(@"^Failed to convert '(?<value>.*)' to \S+\.(?: Valid values are (?<choices>.*))?$", RegexOptions.Singleline)]
    private static partial Regex BadValue();
}
