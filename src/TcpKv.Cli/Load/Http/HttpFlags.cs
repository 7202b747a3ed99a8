namespace TcpKv.Cli.Load;

/// <summary>Reads <c>--Url</c>, <c>--Method</c>, <c>--Header</c> and <c>--Body</c>. No message quotes a query or a header's value.</summary>
internal static class HttpFlags
{
    /// <summary>The Host header of a request to a server that has no other name.</summary>
    public const string LocalHost = "localhost";

    /// <summary>Gives each URL the same method, headers and body. A URL that is only a path gets <paramref name="host"/> as its Host header.</summary>
    /// <exception cref="CliException">A flag is wrong.</exception>
    public static HttpRequests ToRequests(string? method, string[] urls, string[] headers, string? bodyFile, string host = LocalHost)
    {
        method = method?.ToUpperInvariant() ?? (bodyFile is null ? "GET" : "POST");
        if (!HttpRequest.IsMethod(method))
            throw CliException.Usage($"--Method must be a word such as GET or POST, and not CONNECT: '{PlainText.Of(method)}' won't do.");

        HttpUrl[] parsed = [.. urls.Select(ParseUrl)];
        if (parsed.DistinctBy(url => (url.Origin?.Scheme, url.Host)).Count() > 1)
            throw CliException.Usage("Every --Url must be a path, or every one must name the same server.");

        List<string> lines = [.. ParseHeaders(headers)];
        byte[]? body = bodyFile is null ? null : Parse("The --Body ", () => BodyFile.Read(bodyFile, isText: BodyFile.IsJson(bodyFile)));
        if (bodyFile is not null && HttpHeader.Find(lines, "Content-Type") is null)
            lines.Add($"Content-Type: application/{(BodyFile.IsJson(bodyFile) ? "json" : "octet-stream")}");

        return new HttpRequests([.. parsed.CountBy(url => url.Target).Select(target =>
        {
            var request = HttpRequest.Create(method, target.Key, parsed[0].Host ?? host, lines, body);
            request.Weight = target.Value;
            return request;
        })]);
    }

    /// <summary>In a comparison each contender has a port of its own, so a <c>{port}</c> in the URL is of no account.</summary>
    /// <exception cref="CliException">It is no URL.</exception>
    public static HttpUrl ParseUrl(string given) =>
        Parse("In --Url, ", () => HttpUrl.Parse(given.StartsWith('/') ? given : given.Replace(":{port}", "", StringComparison.Ordinal)));

    /// <exception cref="CliException">A header is malformed.</exception>
    public static string[] ParseHeaders(string[] headers) => [.. headers.Select(ParseHeader)];

    private static string ParseHeader(string given, int index)
    {
        if (given.Split(':', 2) is not [string name, string value] || !HttpHeader.IsToken(name))
            throw CliException.Usage($"--Header number {index + 1} is malformed. Write it in quotes as \"Name: value\", with no space in the name.");
        return HttpHeader.FramesBody(given)
            ? throw CliException.Usage($"--Header {name} can't be given: the length of the body is sent.")
            : Parse($"--Header {name} is malformed: ", () => HttpHeader.Line(name, value));
    }

    private static T Parse<T>(string messageStart, Func<T> parse)
    {
        try
        {
            return parse();
        }
        catch (FormatException error)
        {
            throw CliException.Usage($"{messageStart}{error.Message}.");
        }
    }
}
