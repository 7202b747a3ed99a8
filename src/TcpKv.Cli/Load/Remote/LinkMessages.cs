using System.Text.Json;
using System.Text.Json.Serialization;
using HdrHistogram;

namespace TcpKv.Cli.Load.Remote;

/// <summary>What both ends of a link to a load worker agree on. Each message is a line of JSON.</summary>
internal static class LinkProtocol
{
    public const string WorkerCommand = "load-worker";

    /// <summary>The worker's first line, followed by its version. Anything before it is the remote shell's.</summary>
    public const string Greeting = "tcpkv load worker ";

    /// <summary>Each end sends an empty line this often, since a link can die without closing.</summary>
    public static readonly TimeSpan PulseInterval = TimeSpan.FromSeconds(2);

    /// <summary>After this long without a line, each end takes the other for gone.</summary>
    public static readonly TimeSpan Silence = TimeSpan.FromSeconds(15);

    private static readonly JsonSerializerOptions Json = new(JsonSerializerDefaults.Web) { DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull };

    /// <summary>Without the build's own suffix, which differs between two builds of one source.</summary>
    public static string Version => Tool.Version.Split('+')[0];

    public static string Write<T>(T message) => JsonSerializer.Serialize(message, Json);

    public static T Read<T>(string line) => JsonSerializer.Deserialize<T>(line, Json) ?? throw new JsonException("It is null.");
}

/// <summary>Opens a session, if it has a workload; runs it, if it has a duration; and otherwise closes it.</summary>
internal sealed record LinkRequest(int Session, string? Server = null, Workload? Workload = null, TimeSpan? Duration = null);

internal sealed record LinkReply(string? Error = null, SentResult? Result = null);

/// <summary>A <see cref="LoadResult"/> as it travels, with its histogram as pairs of a value and a count.</summary>
internal sealed record SentResult(
    long Requests, TimeSpan Elapsed, long[][] Latency, ErrorCount[] Errors, int UnservedClients, long Missed, TimeSpan ClientCpu, double ClientBusy)
{
    public static SentResult Of(LoadResult result) => new(
        result.Requests,
        result.Elapsed,
        [.. result.Latency.RecordedValues().Select(bucket => new[] { bucket.ValueIteratedTo, bucket.CountAtValueIteratedTo })],
        [.. result.Errors],
        result.UnservedClients,
        result.Missed,
        result.ClientCpu,
        result.ClientBusy);

    /// <summary>The shares of one slice, as one.</summary>
    public static LoadResult Sum(IReadOnlyList<SentResult> shares)
    {
        LongHistogram latency = Tally.NewHistogram();
        foreach (long[] bucket in shares.SelectMany(share => share.Latency))
            latency.RecordValueWithCount(bucket[0], bucket[1]);
        return new LoadResult
        {
            Requests = shares.Sum(share => share.Requests),
            Elapsed = shares.Max(share => share.Elapsed),
            Latency = latency,
            Errors = ErrorCount.Merge(shares.SelectMany(share => share.Errors)),
            UnservedClients = shares.Sum(share => share.UnservedClients),
            Missed = shares.Sum(share => share.Missed),
            ClientCpu = TimeSpan.FromTicks(shares.Sum(share => share.ClientCpu.Ticks)),
            ClientBusy = shares.Max(share => share.ClientBusy),
        };
    }
}
