using System.Globalization;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>Reads an access log in the common or combined format of Apache and nginx. Fields before and after those are ignored.</summary>
internal sealed partial class AccessLogParser(RequestCounter counter)
{
    private const string Unit = "line";
    private const string Malformed = "that can't be read as a request";

    /// <summary>Stands for the host of a line that names none, so that a stray request for a whole URL counts as another host's.</summary>
    private const string OwnHost = "the log's own";

    private const string Quoted = @"(?>[^""\\]+|\\.)*";

    public static bool Recognizes(string start) => start.Split('\r', '\n').Any(Entry().IsMatch);

    /// <summary>A log is written by a machine and is often cut in the middle of a line, so a line that can't be read is only left out.</summary>
    public void Parse(IEnumerable<TextLine> lines)
    {
        foreach (TextLine line in lines.Where(line => !string.IsNullOrWhiteSpace(line.Text)))
        {
            if (Entry().Match(line.Text) is not { Success: true } entry)
                counter.LeaveOut(Malformed, Unit, line.Number);
            else if (!counter.LeavesOutStatus(int.Parse(entry.Groups["status"].ValueSpan, CultureInfo.InvariantCulture), Unit, line.Number))
                Add(entry, line.Number);
        }
    }

    /// <summary>Undoes the escapes of Apache and nginx. A byte that a request line can't hold becomes a percent escape.</summary>
    private static string Unescape(string text) => Escape().Replace(text, escape =>
        !escape.Groups["hex"].Success ? escape.Value[1..]
        : (char)Convert.ToByte(escape.Groups["hex"].Value, 16) is > ' ' and <= '~' and char printable ? $"{printable}"
        : $"%{escape.Groups["hex"].Value}");

    private static string[] Header(string name, Group value) => value.Value is "" or "-" ? [] : [HttpHeader.Line(name, Unescape(value.Value))];

    /// <summary>Null if the line can't be sent as it was received, as when it isn't UTF-8.</summary>
    private static (HttpUrl Url, string[] Headers)? TryRead(Match entry, string target)
    {
        try
        {
            return $"{target}{entry.Groups["referer"]}{entry.Groups["agent"]}".Contains('\uFFFD') ? null
                : (HttpUrl.Parse(Unescape(target)), [.. Header("Referer", entry.Groups["referer"]), .. Header("User-Agent", entry.Groups["agent"])]);
        }
        catch (FormatException)
        {
            return null;
        }
    }

    private void Add(Match entry, long number)
    {
        Match request = RequestLine().Match(entry.Groups["request"].Value);
        string method = request.Groups["method"].Value;
        if (request.Success && method is not ("GET" or "HEAD"))
            counter.LeaveOut("with a method other than GET or HEAD, since a log has no bodies", Unit, number);
        else if (request.Success && TryRead(entry, request.Groups["target"].Value) is var (url, headers))
            counter.Add(VirtualHost().Match(entry.Groups["before"].Value) is { Success: true } named ? named.Value : url.Host ?? OwnHost, method, url.Target, headers, body: null);
        else
            counter.LeaveOut(Malformed, Unit, number);
    }

    [GeneratedRegex(
        $$"""^(?<before>.*?)\[[^\[\]]+\]\s+"(?<request>{{Quoted}})"\s+(?<status>[0-9]{3})\s+(?:[0-9]+|-)(?:\s+"(?<referer>{{Quoted}})"\s+"(?<agent>{{Quoted}})")?""")]
    private static partial Regex Entry();

    [GeneratedRegex(@"^(?<method>[A-Z-]+) (?<target>.+?)(?: HTTP/[0-9.]+)?$")]
    private static partial Regex RequestLine();

    /// <summary>Apache's vhost_combined format puts the host and port before the client, the identity and the user.</summary>
    [GeneratedRegex(@"^[^\s:]+(?=:[0-9]+ \S+ \S+ \S+ $)")]
    private static partial Regex VirtualHost();

    [GeneratedRegex("""\\(?:x(?<hex>[0-9A-Fa-f]{2})|["\\])""")]
    private static partial Regex Escape();
}
