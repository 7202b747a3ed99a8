using System.Buffers;
using System.Text;

namespace TcpKv.Cli.Load;

/// <summary>
/// The HTTP/1.1 requests of a workload: one method, headers and body, for each of some URLs. It travels as JSON to a load
/// process on another machine. Headers, queries and body may be secret: never put them in a report.
/// </summary>
internal sealed class HttpRequests
{
    public const int MaxBodyBytes = 16 << 20;

    private static readonly SearchValues<char> TokenCharacters =
        SearchValues.Create("!#$%&'*+-.^_`|~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz");

    private byte[][]? _heads;

    public required string Method { get; init; }

    public required Uri[] Urls { get; init; }

    /// <summary>Whole lines, without their ends.</summary>
    public string[] Headers { get; init; } = [];

    public byte[]? Body { get; init; }

    /// <summary>Whether sending one twice does no more than sending it once.</summary>
    public bool IsIdempotent => Method is "GET" or "HEAD" or "PUT" or "DELETE" or "OPTIONS" or "TRACE";

    public bool AsksToClose => Headers.Any(line => IsNamed(line, "Connection") && line.Contains("close", StringComparison.OrdinalIgnoreCase));

    public int LongestBytes => Heads.Max(head => head.Length) + (Body?.Length ?? 0);

    private byte[][] Heads => _heads ??= [.. Urls.Select(HeadOf)];

    /// <summary>Reads the flags of the same names.</summary>
    /// <exception cref="CliException">One of them is wrong. The message quotes no header's value.</exception>
    public static HttpRequests FromFlags(string? method, string[] urls, string[] headers, string? bodyFile)
    {
        method = method?.ToUpperInvariant() ?? (bodyFile is null ? "GET" : "POST");
        if (!IsToken(method) || method == "CONNECT")
            throw CliException.Usage($"--Method must be a word such as GET or POST, and not CONNECT: '{PlainText.Of(method)}' won't do.");

        Uri[] parsed = [.. urls.Select(ParseUrl)];
        if (parsed.DistinctBy(url => url.GetLeftPart(UriPartial.Authority)).Count() > 1)
            throw CliException.Usage("Every --Url must be a path, or every one must name the same server.");

        List<string> lines = [.. headers.Select(ParseHeader)];
        bool isJson = Path.GetExtension(bodyFile)?.Equals(".json", StringComparison.OrdinalIgnoreCase) == true;
        if (bodyFile is not null && !lines.Exists(line => IsNamed(line, "Content-Type")))
            lines.Add($"Content-Type: application/{(isJson ? "json" : "octet-stream")}");
        return new HttpRequests { Method = method, Urls = parsed, Headers = [.. lines], Body = bodyFile is null ? null : ReadBody(bodyFile, isJson) };
    }

    public static bool IsToken(ReadOnlySpan<char> text) => !text.IsEmpty && !text.ContainsAnyExcept(TokenCharacters);

    /// <summary>A URL as a report may show it.</summary>
    public static string WithoutQuery(string url) => url.AsSpan().IndexOfAny('?', '#') is >= 0 and int end ? $"{url[..end]}{url[end]}..." : url;

    public void Write(ArrayBufferWriter<byte> output, int url)
    {
        output.Write(Heads[url]);
        output.Write(Body);
    }

    public override string ToString() =>
        $"{Method} {string.Join(", ", Urls.Select(url => WithoutQuery(url.PathAndQuery)))}{(Body is null ? "" : $" with a body of {Body.Length:N0} bytes")}";

    private static bool IsNamed(string line, string name) => line.StartsWith($"{name}:", StringComparison.OrdinalIgnoreCase);

    private static Uri ParseUrl(string given)
    {
        // In a comparison each contender has a port of its own, so the URL's is of no account.
        string text = given.StartsWith('/') ? "http://localhost" + given : given.Replace(":{port}", "", StringComparison.Ordinal);
        if (!Uri.TryCreate(text, UriKind.Absolute, out Uri? url) || (url.Scheme != Uri.UriSchemeHttp && url.Scheme != Uri.UriSchemeHttps))
            throw CliException.Usage($"--Url must be a path such as /health, or a URL such as http://127.0.0.1:5000/health, not '{PlainText.Of(given)}'.");
        return url.UserInfo == "" ? url : throw CliException.Usage("A user and password in --Url aren't sent. Give them as --Header \"Authorization: Basic ...\".");
    }

    private static string ParseHeader(string given, int index)
    {
        if (given.Split(':', 2) is not [string name, string value] || !IsToken(name))
            throw CliException.Usage($"--Header number {index + 1} is malformed. Write it in quotes as \"Name: value\", with no space in the name.");

        // A token that was read from a file brings its line end.
        value = value.Trim(' ', '\t', '\r', '\n');
        if (value.Any(character => char.IsControl(character) && character != '\t'))
            throw CliException.Usage($"--Header {name} is malformed: its value holds a line end or another control character.");
        if (IsNamed(given, "Content-Length") || IsNamed(given, "Transfer-Encoding"))
            throw CliException.Usage($"--Header {name} can't be given: the length of --Body is sent.");
        return $"{name}: {value}";
    }

    private static byte[] ReadBody(string path, bool isJson)
    {
        try
        {
            // A pipe tells no length.
            using FileStream file = File.OpenRead(path);
            byte[] body = new byte[MaxBodyBytes + 1];
            body = body[..file.ReadAtLeast(body, body.Length, throwOnEndOfStream: false)];
            if (body.Length > MaxBodyBytes)
                throw CliException.Usage($"The --Body file {path} has more than {MaxBodyBytes >> 20} MiB.");
            return isJson ? AsJsonTravels(body) : body;
        }
        catch (DecoderFallbackException)
        {
            throw CliException.Usage($"The --Body file {path} isn't UTF-8 text, which JSON must be. Save it as UTF-8.");
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException)
        {
            throw CliException.Usage($"Can't read the --Body file {path}: {(Directory.Exists(path) ? "it is a folder." : error.Message)}");
        }
    }

    /// <summary>As UTF-8 with no byte order mark, however an editor saved it. NULs are those of UTF-16 that has no mark.</summary>
    private static byte[] AsJsonTravels(byte[] saved)
    {
        using var reader = new StreamReader(new MemoryStream(saved), new UTF8Encoding(true, throwOnInvalidBytes: true));
        string text = reader.ReadToEnd();
        return text.Contains('\0') ? throw new DecoderFallbackException() : Encoding.UTF8.GetBytes(text);
    }

    private byte[] HeadOf(Uri url)
    {
        string host = (url.HostNameType == UriHostNameType.IPv6 ? url.Host : url.IdnHost) + (url.IsDefaultPort ? "" : $":{url.Port}");
        string[] lines =
        [
            $"{Method} {url.PathAndQuery} HTTP/1.1",
            .. Unless("Host", host),
            .. Unless("User-Agent", Tool.Name),
            .. Headers,
            .. Body is not null || Method is "POST" or "PUT" or "PATCH" ? Unless("Content-Length", $"{Body?.Length ?? 0}") : [],
        ];
        return Encoding.UTF8.GetBytes(string.Join("\r\n", lines) + "\r\n\r\n");

        string[] Unless(string name, string value) => Headers.Any(line => IsNamed(line, name)) ? [] : [$"{name}: {value}"];
    }
}
