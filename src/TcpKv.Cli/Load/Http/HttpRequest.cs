using System.Buffers;
using System.Text;
using System.Text.Json.Serialization;

namespace TcpKv.Cli.Load;

/// <summary>One request of an HTTP workload. Its query, header values and body may be secret, so a message shows only <see cref="ToString"/>.</summary>
internal sealed class HttpRequest
{
    private byte[]? _head;
    private bool? _asksToClose;

    public required string Method { get; init; }

    /// <summary>The path and query, as they go into the request line.</summary>
    public required string Target { get; init; }

    /// <summary>Every header but Content-Length, as whole lines without their ends.</summary>
    public required string[] Headers { get; init; }

    public byte[]? Body { get; init; }

    /// <summary>How often it is drawn beside the others.</summary>
    public long Weight { get; set; } = 1;

    /// <summary>Whether sending it twice does no more than sending it once.</summary>
    [JsonIgnore]
    public bool IsIdempotent => Method is "GET" or "HEAD" or "PUT" or "DELETE" or "OPTIONS" or "TRACE";

    [JsonIgnore]
    public bool AsksToClose => _asksToClose ??= HttpHeader.Find(Headers, "Connection")?.Contains("close", StringComparison.OrdinalIgnoreCase) == true;

    [JsonIgnore]
    public int Bytes => Head.Length + (Body?.Length ?? 0);

    /// <summary>Takes two requests for the same if they send the same bytes.</summary>
    public static IEqualityComparer<HttpRequest> SameBytes { get; } = EqualityComparer<HttpRequest>.Create(
        (one, other) => one!.Head.AsSpan().SequenceEqual(other!.Head) && one.Body.AsSpan().SequenceEqual(other.Body),
        request =>
        {
            var hash = new HashCode();
            hash.AddBytes(request.Head);
            hash.AddBytes(request.Body);
            return hash.ToHashCode();
        });

    private byte[] Head => _head ??= Encoding.UTF8.GetBytes($"{Method} {Target} HTTP/1.1\r\n{string.Join("\r\n", Headers)}\r\n{LengthLine}\r\n");

    private string LengthLine => Body is not null || Method is "POST" or "PUT" or "PATCH" ? $"Content-Length: {Body?.Length ?? 0}\r\n" : "";

    /// <summary>Adds the Host and User-Agent headers, unless they are among the given ones.</summary>
    public static HttpRequest Create(string method, string target, string host, IReadOnlyCollection<string> headers, byte[]? body)
    {
        return new HttpRequest { Method = method, Target = target, Headers = [.. Default("Host", host), .. Default("User-Agent", Tool.Name), .. headers], Body = body };

        string[] Default(string name, string value) => HttpHeader.Find(headers, name) is null ? [$"{name}: {value}"] : [];
    }

    /// <summary>CONNECT would turn the connection into a tunnel.</summary>
    public static bool IsMethod(string method) => HttpHeader.IsToken(method) && method != "CONNECT";

    public void Write(ArrayBufferWriter<byte> output)
    {
        output.Write(Head);
        output.Write(Body);
    }

    /// <summary>Names the request for a message or a report, as in <c>GET /orders?...</c>.</summary>
    public override string ToString() => $"{Method} {HttpRequests.WithoutQuery(Target)}";
}
