using System.Text.RegularExpressions;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>
/// Finds why a program failed in its last output, in a form that a report may hold. An exception's message can quote a connection
/// string or a token, so nothing is copied but the names of exception types, and the rest is chosen from the sentences here.
/// </summary>
internal static partial class FailureCause
{
    private const int MostTypes = 3;

    private static readonly (string[] Signs, string Meaning)[] Known =
    [
        (["too many clients", "connection slots are reserved", "too many connections"],
            "The database has no connection left. The copies share its limit, so lower --Connections or the app's pool size, or raise that limit."),
        (["address already in use"], "A port that it wanted is taken. Each copy needs ports of its own, which {port}, {port2} and so on give it."),
        (["connection refused", "failed to connect"], "It couldn't connect to a service that it needs. Start that service first."),
        (["name or service not known", "no such host"], "It couldn't resolve the name of a host."),
        (["authentication failed", "login failed", "access denied for user"], "A service that it needs refused its login."),
        (["database is locked", "being used by another process"], "A file that it needs is locked. Give each copy a file of its own, with {port} in its name."),
        (["too many open files"], "It ran out of file descriptors. Raise the limit with ulimit -n."),
        (["no space left on device"], "A disk is full."),
        (["out of memory"], "It ran out of memory."),
        (["stack overflow"], "Its stack overflowed."),
    ];

    /// <returns>Whole sentences, or nothing if the output shows no cause.</returns>
    public static string In(IEnumerable<string> output)
    {
        string text = string.Join('\n', output);
        string[] types = [.. ExceptionType().Matches(text).Select(match => match.Groups["type"].Value).Reverse().Distinct().Take(MostTypes).Reverse()];
        string? meaning = Array.Find(Known, known => Array.Exists(known.Signs, sign => text.Contains(sign, StringComparison.OrdinalIgnoreCase))).Meaning;
        return $"{(types.Length == 0 ? "" : $"Its last output names {Wording.List(types)}.")} {meaning}".Trim();
    }

    /// <summary>A type's name where the runtime prints one, and not within a message.</summary>
    [GeneratedRegex(@"^(?:Unhandled exception\. |---> )?(?<type>(?:[A-Za-z_]\w{0,60}\.){0,8}(?:[A-Z]\w{0,60})?Exception)(?=:| \(|$)", RegexOptions.Multiline)]
    private static partial Regex ExceptionType();
}
