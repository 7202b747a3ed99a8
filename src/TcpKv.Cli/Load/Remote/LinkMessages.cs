using System.Text.Json;
using System.Text.Json.Serialization;

namespace TcpKv.Cli.Load.Remote;

/// <summary>What both ends of a link to a load worker agree on. Each message is a line of JSON.</summary>
internal static class LinkProtocol
{
    public const string WorkerCommand = "load-worker";

    /// <summary>The worker's first line, followed by its version. Anything before it is the remote shell's.</summary>
    public const string Greeting = "tcpkv load worker ";

    /// <summary>Each end sends an empty line this often, since a link can die without closing.</summary>
    public static readonly TimeSpan KeepAliveInterval = TimeSpan.FromSeconds(2);

    /// <summary>After this long without a line, each end takes the other for gone.</summary>
    public static readonly TimeSpan IdleTimeout = TimeSpan.FromSeconds(15);

    private static readonly JsonSerializerOptions Json = new(JsonSerializerDefaults.Web) { DefaultIgnoreCondition = JsonIgnoreCondition.WhenWritingNull };

    /// <summary>Without the build's own suffix, which differs between two builds of one source.</summary>
    public static string Version => Tool.Version.Split('+')[0];

    public static string Write<T>(T message) => JsonSerializer.Serialize(message, Json);

    public static T Read<T>(string line) => JsonSerializer.Deserialize<T>(line, Json) ?? throw new JsonException("It is null.");
}

/// <summary>Opens a session, if it has a workload; runs it, if it has a duration; and otherwise closes it.</summary>
internal sealed record LinkRequest(int Session, string? Server = null, Workload? Workload = null, TimeSpan? Duration = null);

internal sealed record LinkReply(string? Error = null, LoadResult? Result = null);
