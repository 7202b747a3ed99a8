using System.Text.Json.Serialization;

namespace TcpKv.Cli.Load;

/// <summary>The mix of HTTP/1.1 requests in a workload. It travels as JSON to a load process on another machine, and never into a report.</summary>
internal sealed class HttpRequests
{
    private readonly long[] _cumulativeWeights;

    public HttpRequests(IReadOnlyList<HttpRequest> all, string? fileName = null)
    {
        All = all;
        FileName = fileName;
        long total = 0;
        _cumulativeWeights = [.. all.Select(request => total += request.Weight)];
        LongestBytes = all.Max(request => request.Bytes);
    }

    /// <summary>The distinct requests, in the order in which they first occur. An access log may give tens of thousands.</summary>
    public IReadOnlyList<HttpRequest> All { get; }

    /// <summary>The name of the <c>--Requests</c> file, without its folder; null for <c>--Url</c>.</summary>
    public string? FileName { get; }

    [JsonIgnore]
    public int LongestBytes { get; }

    /// <summary>A URL as a report may show it.</summary>
    public static string WithoutQuery(string url) => url.AsSpan().IndexOfAny('?', '#') is >= 0 and int end ? $"{url[..end]}{url[end]}..." : url;

    public HttpRequest Draw(Random random)
    {
        if (All is [HttpRequest only])
            return only;

        int found = Array.BinarySearch(_cumulativeWeights, random.NextInt64(_cumulativeWeights[^1]) + 1);
        return All[found < 0 ? ~found : found];
    }

    /// <summary>The mix in a few words, for a heading.</summary>
    public override string ToString()
    {
        if (FileName is not null)
            return $"{All.Count:N0} distinct request{(All.Count == 1 ? "" : "s")} from {PlainText.Of(FileName)}";

        // The flags give every URL the same method and body.
        string paths = string.Join(", ", All.Select(request => WithoutQuery(request.Target)));
        return $"{All[0].Method} {paths}{(All[0].Body is { } body ? $" with a body of {body.Length:N0} bytes" : "")}";
    }
}
