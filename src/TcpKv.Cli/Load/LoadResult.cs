using System.Text.Json.Serialization;
using HdrHistogram;

namespace TcpKv.Cli.Load;

/// <summary>What one slice of load measured.</summary>
internal sealed record LoadResult
{
    /// <summary>Requests that got the right reply.</summary>
    public required long Requests { get; init; }

    /// <summary>From the first request to the end of the slice or the last reply, whichever came later.</summary>
    public required TimeSpan Elapsed { get; init; }

    /// <summary>In nanoseconds.</summary>
    [JsonConverter(typeof(LatencyConverter))]
    public required LongHistogram Latency { get; init; }

    public required IReadOnlyList<ErrorCount> Errors { get; init; }

    /// <summary>Connections that are waiting, and have had no reply since the session opened. They are not among the errors.</summary>
    public required int UnservedClients { get; init; }

    /// <summary>Requests that fell due under a fixed rate and were never sent. Their wait is part of the latency.</summary>
    public required long Missed { get; init; }

    /// <summary>The share of its threads' time that the client used. Near 1, it set the pace and not the server.</summary>
    public required double ClientBusy { get; init; }

    public double RequestsPerSecond => Requests == 0 ? 0 : Requests / Elapsed.TotalSeconds;

    public long ErrorTotal => Errors.Sum(error => error.Count);

    /// <summary>Whether each error cost one request and no more, as an error status of HTTP does.</summary>
    public bool HasOnlyFailedRequests => Errors.All(error => error.Kind is ErrorKind.Refused or ErrorKind.ConnectionLost);

    public string? DescribeErrors() => Errors.Count == 0 ? null : string.Join("; ", Errors);
}
