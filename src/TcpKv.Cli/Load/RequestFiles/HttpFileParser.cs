using System.Text;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>
/// Reads a .http file, in the dialects of Visual Studio, Rider and VS Code's REST Client. A person wrote it and can put it right,
/// so whatever can't be sent as the editor would send it is refused with its line.
/// </summary>
/// <param name="counter">Takes the requests.</param>
/// <param name="folder">The file's folder.</param>
internal sealed partial class HttpFileParser(RequestCounter counter, string folder)
{
    private const string UsualMethods = "GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|TRACE";
    private const string NoScripts = "there is a script, which tcpkv can't run. Remove it, and give a token with --Header";

    private readonly HttpFileVariables _variables = new();

    /// <exception cref="FormatException">Something in the file can't be honoured.</exception>
    public void Parse(IEnumerable<TextLine> lines)
    {
        List<List<TextLine>> sections = [[]];
        foreach (TextLine line in lines)
        {
            if (line.Text.AsSpan().TrimStart().StartsWith("###"))
                sections.Add([]);
            else if (ScriptLine().IsMatch(line.Text))
                throw line.Error(NoScripts);
            else if (!IgnoredLine().IsMatch(line.Text))
                sections[^1].Add(line);
        }

        // All the variables come first, since a request may use one that is defined further down.
        List<Queue<TextLine>> requests = [.. sections.Select(TakeDefinitions)];
        foreach (Queue<TextLine> request in requests.Where(request => request.Count > 0))
            ReadRequest(request);
    }

    private static bool IsBlank(TextLine line) => string.IsNullOrWhiteSpace(line.Text);

    private static T AtLine<T>(TextLine line, Func<T> parse)
    {
        try
        {
            return parse();
        }
        catch (FormatException error)
        {
            throw line.Error(error.Message);
        }
    }

    /// <summary>A long URL may go on over several lines.</summary>
    private static TextLine TakeRequestLine(Queue<TextLine> lines)
    {
        TextLine first = lines.Dequeue();
        var text = new StringBuilder(first.Text.Trim());
        while (lines.TryPeek(out TextLine next) && !IsBlank(next)
            && (next.Text.TrimStart()[0] is '?' or '&' or '/' || (char.IsWhiteSpace(next.Text[0]) && text[^1] is '?' or '&')))
        {
            text.Append(lines.Dequeue().Text.Trim());
        }
        return first with { Text = text.ToString() };
    }

    /// <summary>The editors encode a user and password that are written plainly, and work out some other schemes by themselves.</summary>
    private static string EncodeCredentials(string value, TextLine line) => value.Split(' ', 3, StringSplitOptions.RemoveEmptyEntries) switch
    {
        [string scheme, .. string[] words] when scheme.Equals("Basic", StringComparison.OrdinalIgnoreCase) && (words.Length > 1 || value.Contains(':')) =>
            "Basic " + Convert.ToBase64String(Encoding.UTF8.GetBytes(string.Join(words[0].Contains(':') ? ' ' : ':', words))),
        [string scheme, string user, _] when scheme.ToUpperInvariant() is "DIGEST" or "AWS" or "COGNITO" or "NTLM" or "NEGOTIATE" && !user.Contains('=') =>
            throw line.Error($"the editor works out {scheme} authentication for each request, which tcpkv can't. Give a ready value with --Header"),
        _ => value,
    };

    /// <summary>Defines the variables before and after a section's request, and gives the lines between them.</summary>
    private Queue<TextLine> TakeDefinitions(List<TextLine> section)
    {
        int first = section.FindIndex(IsOfRequest), last = section.FindLastIndex(IsOfRequest);
        foreach (TextLine line in section.Where((line, index) => (index < first || index > last) && !IsBlank(line)))
            _variables.Define(line);
        return new Queue<TextLine>(first < 0 ? [] : section[first..(last + 1)]);

        static bool IsOfRequest(TextLine line) => !IsBlank(line) && !HttpFileVariables.IsDefinition(line);
    }

    private void ReadRequest(Queue<TextLine> lines)
    {
        TextLine start = TakeRequestLine(lines);
        (string method, HttpUrl url) = ReadRequestLine(start);
        List<string> headers = [];
        while (lines.TryDequeue(out TextLine line) && !IsBlank(line))
            headers.AddRange(ReadHeader(line));

        // A Host header is sent only where it is meant to differ from the URL's host. Otherwise it just names the file's server.
        string? hostHeader = HttpHeader.Find(headers, "Host");
        if (url.Host is null || url.Host.Equals(hostHeader, StringComparison.OrdinalIgnoreCase))
            headers.RemoveAll(header => HttpHeader.IsNamed(header, "Host"));

        byte[]? body = ReadBody([.. lines.SkipWhile(IsBlank)], HttpHeader.Find(headers, "Content-Type") ?? "");
        counter.Add(url.Host ?? hostHeader, method, url.Target, headers, body);
    }

    private (string Method, HttpUrl Url) ReadRequestLine(TextLine line)
    {
        Match parts = RequestLine().Match(_variables.Expand(line));
        if (!parts.Success && line.Text.StartsWith('<'))
            throw line.Error(NoScripts);
        if (!parts.Success)
            throw line.Error("a request should start, as in \"GET http://localhost:5000/orders\". A comment starts with # or //");

        string method = parts.Groups["method"].Success ? parts.Groups["method"].Value.ToUpperInvariant() : "GET";
        if (method is "CONNECT" or "GRPC" or "WEBSOCKET" or "GRAPHQL")
            throw line.Error($"there is a {method} request, and tcpkv sends only plain HTTP/1.1 requests");
        if (parts.Groups["version"].Value is not ("" or "1.1"))
            throw line.Error($"the request asks for HTTP/{parts.Groups["version"].Value}, and tcpkv speaks HTTP/1.1. Remove the version");

        string url = parts.Groups["url"].Value;
        return (method, AtLine(line, () => HttpUrl.Parse(url.StartsWith('/') || url.Split('?')[0].Contains("://") ? url : "http://" + url)));
    }

    private string[] ReadHeader(TextLine line)
    {
        if (line.Text.Split(':', 2, StringSplitOptions.TrimEntries) is not [string name, string value]
            || !HttpHeader.IsToken(name = _variables.Expand(line with { Text = name })) || name is "http" or "https")
        {
            throw line.Error("a header is expected, as in \"Name: value\". An empty line goes before a body, and ### before another request");
        }
        if (name.Equals("X-Request-Type", StringComparison.OrdinalIgnoreCase) && value.Equals("GraphQL", StringComparison.OrdinalIgnoreCase))
            throw line.Error("the editor would turn a GraphQL query into JSON, which tcpkv doesn't. Write the body as JSON");

        // The type stays, since it says how the body's lines are joined.
        if (counter.Replaces(name) && !name.Equals("Content-Type", StringComparison.OrdinalIgnoreCase))
            return [];

        string expanded = _variables.Expand(line with { Text = value });
        if (name.Equals("Authorization", StringComparison.OrdinalIgnoreCase))
            expanded = EncodeCredentials(expanded, line);
        return [AtLine(line, () => HttpHeader.Line(name, expanded))];
    }

    private byte[]? ReadBody(List<TextLine> lines, string contentType)
    {
        // The parts of a batch are requests themselves.
        if (!contentType.StartsWith("multipart/", StringComparison.OrdinalIgnoreCase) && lines.FindIndex(line => AnotherRequest().IsMatch(line.Text)) is >= 0 and int found)
            throw lines[found].Error("another request seems to start. Put a line of ### before it, or move the body into a file and write \"< file\"");

        return lines.Count == 0 ? null : new HttpFileBody(_variables, folder).Read(lines, contentType);
    }

    /// <summary>A comment, which the editors also drop from a body; or Rider's notes on where it saves replies.</summary>
    [GeneratedRegex(@"^(?:\s*(?:#|//)|<>\s|>>!?\s)")]
    private static partial Regex IgnoredLine();

    [GeneratedRegex(@"^\s*(?:[<>]\s*\{%|>\s+\S+\.js\s*$)")]
    private static partial Regex ScriptLine();

    [GeneratedRegex($@"^(?:(?<method>(?i:{UsualMethods})|[A-Z][A-Z-]+)\s+|(?=/|(?i:https?)://))(?<url>(?>\S+)(?>\s+\S+)*?)(?:\s+(?i:HTTP)/(?<version>[0-9.]+)(?: \(Prior Knowledge\))?)?\s*$")]
    private static partial Regex RequestLine();

    [GeneratedRegex($@"^\s*(?:{UsualMethods})\s+(?:/|https?://|\{{\{{)")]
    private static partial Regex AnotherRequest();
}
