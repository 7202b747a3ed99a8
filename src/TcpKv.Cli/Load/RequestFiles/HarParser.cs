using System.Text;
using System.Text.Json;

namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>Reads the requests of an HTTP Archive (HAR 1.2), as a browser's developer tools save it.</summary>
internal sealed class HarParser(RequestCounter counter)
{
    private const string Unit = "entry";

    /// <summary>Chrome nests the call stack that started a request, with a level for each await.</summary>
    private static readonly JsonDocumentOptions Json = new() { MaxDepth = 1024, CommentHandling = JsonCommentHandling.Skip, AllowTrailingCommas = true };

    /// <summary>These describe the browser's own connection, and not the request.</summary>
    private static readonly HashSet<string> ConnectionHeaders =
        new(["Host", "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "TE", "Upgrade", "Alt-Used"], StringComparer.OrdinalIgnoreCase);

    /// <exception cref="FormatException">It is no HAR file.</exception>
    public void Parse(ReadOnlyMemory<byte> utf8)
    {
        try
        {
            using var document = JsonDocument.Parse(utf8, Json);
            if (Field(Field(document.RootElement, "log"), "entries") is not { ValueKind: JsonValueKind.Array } entries)
                throw new FormatException("it is JSON, but has no list at log.entries, as a HAR file does");

            foreach ((int index, JsonElement entry) in entries.EnumerateArray().Index())
            {
                if (TryRead(entry, index + 1) is var (method, url, headers, body))
                    counter.Add(url.Host, method, url.Target, headers, body);
            }
        }
        catch (JsonException error)
        {
            // The parser's own message may quote the text.
            throw new FormatException(
                $"it starts as a HAR file does, but isn't one whole JSON value: see line {error.LineNumber + 1}, column {error.BytePositionInLine + 1}. "
                + "An access log must be in the common or combined format, and not JSON");
        }
        catch (InvalidOperationException)
        {
            throw new FormatException("a name in its JSON holds half of a character");
        }
    }

    /// <summary>An undefined element if there is no such field.</summary>
    private static JsonElement Field(JsonElement parent, string name) =>
        parent.ValueKind == JsonValueKind.Object && parent.TryGetProperty(name, out JsonElement field) ? field : default;

    /// <summary>A string, or a number as text. Empty if there is no such field.</summary>
    private static string Text(JsonElement parent, string name) => Field(parent, name).ToString();

    private static (string Name, string Value)[] Pairs(JsonElement parent, string name) => Field(parent, name) is { ValueKind: JsonValueKind.Array } list
        ? [.. list.EnumerateArray().Select(pair => (Text(pair, "name"), Text(pair, "value")))]
        : [];

    private static List<string> HeadersOf(JsonElement request)
    {
        // HTTP/2 has pseudo-headers such as :path, and may send each cookie in a header of its own.
        List<string> lines =
        [
            .. Pairs(request, "headers").Where(header => !header.Name.StartsWith(':') && !ConnectionHeaders.Contains(header.Name))
                .GroupBy(header => header.Name, header => header.Value, StringComparer.OrdinalIgnoreCase)
                .Select(same => HttpHeader.Line(same.Key, string.Join(same.Key.Equals("Cookie", StringComparison.OrdinalIgnoreCase) ? "; " : ", ", same))),
        ];
        if (Text(Field(request, "postData"), "mimeType") is not "" and string type && HttpHeader.Find(lines, "Content-Type") is null)
            lines.Add(HttpHeader.Line("Content-Type", type));
        return lines;
    }

    /// <summary>Gives false if the file doesn't hold the bytes that were sent. Browsers save text, and leave out uploaded files.</summary>
    private static bool TryReadBody(JsonElement request, List<string> headers, out byte[]? body)
    {
        JsonElement posted = Field(request, "postData");
        string text = Text(posted, "text");
        string type = HttpHeader.Find(headers, "Content-Type")?.ToLowerInvariant() ?? "";
        bool isForm = type.StartsWith("application/x-www-form-urlencoded", StringComparison.Ordinal);
        if (text == "" && isForm)
            text = string.Join('&', Pairs(posted, "params").Select(field => $"{Uri.EscapeDataString(field.Name)}={Uri.EscapeDataString(field.Value)}"));

        body = text == "" ? null : Text(posted, "encoding") == "base64" ? Convert.FromBase64String(text) : Encoding.UTF8.GetBytes(text);
        bool statesLength = long.TryParse(HttpHeader.Find(headers, "Content-Length") ?? Text(request, "bodySize"), out long length) && length > 0;
        if (body is null)
            return !statesLength && Pairs(posted, "params") is [];

        // A text may rightly differ in length, as when a secret has been edited out of it.
        bool isText = HttpHeader.Find(headers, "Content-Encoding") is null
            && (isForm || type.StartsWith("text/", StringComparison.Ordinal) || type.Contains("json") || type.Contains("xml"));
        return !text.Contains('\uFFFD') && (isText || !statesLength || length == body.Length);
    }

    /// <summary>Null if the entry is left out. A browser wrote it, so the user can't be asked to put it right.</summary>
    private (string Method, HttpUrl Url, List<string> Headers, byte[]? Body)? TryRead(JsonElement entry, int number)
    {
        string cause = "that can't be read as an HTTP request";
        try
        {
            JsonElement request = Field(entry, "request"), response = Field(entry, "response");
            if (counter.LeavesOutStatus(int.TryParse(Text(response, "status"), out int status) ? status : 0, Unit, number))
                return null;

            string method = Text(request, "method").ToUpperInvariant();
            string address = Text(request, "url");
            var url = HttpUrl.Parse(address);
            List<string> headers = HeadersOf(request);
            if (Text(entry, "_fromCache") is "memory" or "disk")
                cause = "that the browser answered from its cache";
            else if (Text(Field(response, "content"), "mimeType").StartsWith("text/event-stream", StringComparison.OrdinalIgnoreCase))
                cause = "for a stream of events, whose reply has no end";
            else if (address.Contains('\uFFFD') || headers.Exists(line => line.Contains('\uFFFD')))
                cause = "with text that isn't UTF-8";
            else if (!TryReadBody(request, headers, out byte[]? body))
                cause = "whose body isn't in the file as it was sent, such as an upload or text that isn't UTF-8";
            else if (HttpRequest.IsMethod(method))
                return (method, url, headers, body);
        }
        catch (Exception error) when (error is FormatException or InvalidOperationException)
        {
            // It may be a data: URL, or have an escape that stands for half of a character.
        }
        counter.LeaveOut(cause, Unit, number);
        return null;
    }
}
