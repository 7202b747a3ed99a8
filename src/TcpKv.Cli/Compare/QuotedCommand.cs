using System.Text.RegularExpressions;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>
/// The command line as a report quotes it. Reports get shared, so it lacks headers' values, URLs' queries, and the
/// arguments of the user's own commands.
/// </summary>
internal static partial class QuotedCommand
{
    private const string LeftOut = "...";

    public static string Of(IReadOnlyList<string> arguments) =>
        string.Join(' ', arguments.Select((word, index) => Quote(Redact(word, index > 0 ? arguments[index - 1] : ""))).Prepend(Tool.Name));

    /// <summary>A word as a POSIX shell reads it back unchanged.</summary>
    public static string Quote(string word) => PlainWord().IsMatch(word) ? word : $"'{word.Replace("'", @"'\''", StringComparison.Ordinal)}'";

    /// <summary>Only the program, which after <c>dotnet</c> includes its assembly.</summary>
    public static string WithoutArguments(string command)
    {
        string[] words = command.Split((char[]?)null, StringSplitOptions.RemoveEmptyEntries);
        int kept = words is [_, string second, ..] && second.EndsWith(".dll", StringComparison.Ordinal) ? 2 : 1;
        return string.Join(' ', words.Length > kept ? [.. words[..kept], LeftOut] : words);
    }

    private static string Redact(string word, string previous) =>
        SecretFlag().Match(previous) is { Success: true } flag && flag.Length == previous.Length ? RedactValue(flag, word)
        : SecretFlag().Match(word) is { Success: true } joined && joined.Length < word.Length ? joined.Value + RedactValue(joined, word[joined.Length..])
        : word;

    private static string RedactValue(Match flag, string value) =>
        flag.Groups["header"].Success ? $"{value.Split(':')[0]}: {LeftOut}"
        : flag.Groups["url"].Success ? HttpRequests.WithoutQuery(value)
        : WithoutArguments(value);

    [GeneratedRegex(@"^--(?:(?<header>Header)|(?<url>Url)|App|LoadCommand|LoadVia|LoadTool)(?:[=:]|\z)", RegexOptions.IgnoreCase)]
    private static partial Regex SecretFlag();

    [GeneratedRegex(@"^[\w./:=,+-]+\z")]
    private static partial Regex PlainWord();
}
