using System.Text.Json.Serialization;
using HdrHistogram;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Hold;

/// <summary>Where a hold stands. Time, operations and latency are those of its latest phase; the rest count from its start.</summary>
internal sealed record HoldResult
{
    public required int Connections { get; init; }

    public required int Established { get; init; }

    public required double Seconds { get; init; }

    public required long Operations { get; init; }

    /// <summary>Operations that fell due on an established connection and could not be sent.</summary>
    public required long Missed { get; init; }

    /// <summary>In nanoseconds.</summary>
    [JsonConverter(typeof(LatencyConverter))]
    public required LongHistogram Latency { get; init; }

    public required long Drops { get; init; }

    /// <summary>Attempts to connect that failed, and were made again.</summary>
    public required long Retries { get; init; }

    /// <summary>What keeps the missing connections from being established.</summary>
    public required string? ConnectProblem { get; init; }

    public required IReadOnlyList<ErrorCount> Errors { get; init; }

    /// <summary>The result of processes that ran the same phase side by side.</summary>
    public static HoldResult Sum(IReadOnlyList<HoldResult> parts) => new()
    {
        Connections = parts.Sum(part => part.Connections),
        Established = parts.Sum(part => part.Established),
        Seconds = parts.Max(part => part.Seconds),
        Operations = parts.Sum(part => part.Operations),
        Missed = parts.Sum(part => part.Missed),
        Latency = Tally.Sum(parts.Select(part => part.Latency)),
        Drops = parts.Sum(part => part.Drops),
        Retries = parts.Sum(part => part.Retries),
        ConnectProblem = parts.Select(part => part.ConnectProblem).FirstOrDefault(problem => problem is not null),
        Errors = ErrorCount.Merge(parts.SelectMany(part => part.Errors)),
    };

    /// <summary>Why this is not a pass; null if every connection is held and every reply was right.</summary>
    public string? Problem()
    {
        string?[] problems =
        [
            Established < Connections ? $"{Established} of {Connections} connections are established" : null,
            ConnectProblem,
            .. Errors.Select(error => error.ToString()),
        ];
        return string.Join(". ", problems.OfType<string>()) is not "" and string text ? text + "." : null;
    }
}
