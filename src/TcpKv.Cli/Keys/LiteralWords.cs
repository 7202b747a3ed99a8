using System.Text;
using System.Text.Unicode;

namespace TcpKv.Cli.Keys;

/// <summary>
/// Gets a key or value that follows <c>--</c> past the parser, which would still read it as a flag: it rejects
/// <c>---</c>, and drops the digits of <c>-5</c>.
/// </summary>
internal static class LiteralWords
{
    // No word of a real command line can hold this character.
    private const char Mark = '\0';
    private const string CommandLineFile = "/proc/self/cmdline";

    public static IReadOnlyList<string> Escape(IReadOnlyList<string> args)
    {
        if (args.Count == 0 || args[0].ToLowerInvariant() is not ("get" or "set" or "delete" or "touch"))
            return args;

        string[] before = [.. args.TakeWhile(word => word != "--")];
        return before.Contains("-")
            ? throw CliException.Usage("'-' is not needed: standard input and output are the default. For a key or value of '-', put -- before it.")
            : [.. before, .. args.Skip(before.Length + 1).Select(word => Mark + word)];
    }

    public static string Unescape(string word) => word.TrimStart(Mark);

    /// <summary>
    /// Whether a word was typed in another encoding. The runtime has put U+FFFD for its bytes by now, so only the
    /// system's own copy of the command line can tell that from a U+FFFD that was meant.
    /// </summary>
    public static bool WasGarbled(string word) =>
        word.EnumerateRunes().Contains(Rune.ReplacementChar)
        && (OperatingSystem.IsWindows() ? !word.Contains('\uFFFD') : !File.Exists(CommandLineFile) || !Utf8.IsValid(File.ReadAllBytes(CommandLineFile)));
}
