using System.Text.Json.Serialization;
using TcpKv.Cli.Load.Scripts;
using TcpKv.Cli.Tls;
using TcpKv.Wire;

namespace TcpKv.Cli.Load;

/// <summary>The protocols that can be loaded, named as the server names its listeners.</summary>
internal enum LoadProtocol
{
    Kv,
    CoTcp,
    Ingest,
    Heartbeat,

    /// <summary>Chosen by <c>--Script</c>, and never by name.</summary>
    Script,

    /// <summary>Chosen by <c>--Url</c> or <c>--Requests</c>, and never by name.</summary>
    Http,
}

internal enum Handshakes
{
    /// <summary>Connections stay open.</summary>
    Once,
    Full,
    Resumed,
}

/// <summary>What load to make. <see cref="WorkloadSettings"/> explains the properties that have a flag of the same name.</summary>
internal sealed record Workload
{
    private const int MaxPipeline = 1 << 16;
    private const int MaxWorkers = 1_000_000;
    private const int MaxWindow = 1 << 24;
    private const int MaxLargeValueBytes = 64 << 20;
    private const int MaxBytesInFlight = 1 << 30;

    public LoadProtocol Protocol { get; init; }

    public int Connections { get; init; } = 64;

    public int Pipeline { get; init; } = 1;

    public int? Workers { get; init; }

    public double? Rate { get; init; }

    public double ReadShare { get; init; } = 0.5;

    public int Keys { get; init; } = 100_000;

    public int KeyBytes { get; init; } = 32;

    public int ValueBytes { get; init; } = 32;

    public int Window { get; init; } = 1 << 20;

    public bool KeepAlive { get; init; }

    public int BusyEvery { get; init; } = 1;

    public double? ConnectRate { get; init; }

    public int Threads { get; init; } = 1;

    public double TimeoutSeconds { get; init; } = 10;

    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingNull)]
    public Script? Script { get; init; }

    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingNull)]
    public HttpRequests? Http { get; init; }

    /// <summary>The first <c>--Url</c> as a whole URL, without its query. It is only for the JSON report.</summary>
    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingNull)]
    public string? Url { get; init; }

    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingDefault)]
    public double MaxErrorPercent { get; init; }

    /// <summary>For a server in service: requests under a fixed rate come at random times, and not evenly.</summary>
    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingDefault)]
    public bool ArrivesAtRandom { get; init; }

    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingNull)]
    public TlsProfile? Tls { get; init; }

    /// <summary>For a suite that measures handshakes: each request has a connection of its own.</summary>
    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingDefault)]
    public Handshakes Handshakes { get; init; }

    /// <summary>The number of this process's first connection, where several share the load.</summary>
    [JsonIgnore(Condition = JsonIgnoreCondition.WhenWritingDefault)]
    public int FirstConnection { get; init; }

    public bool UsesStore => Protocol is LoadProtocol.Kv or LoadProtocol.CoTcp;

    public bool ConnectsPerRequest => (Protocol == LoadProtocol.Heartbeat && !KeepAlive) || Handshakes != Handshakes.Once;

    /// <summary>How many of the connections send requests.</summary>
    public int BusyConnections => Math.Min(Workers ?? int.MaxValue, ((Connections - 1) / BusyEvery) + 1);

    /// <summary>The most requests that one connection leaves unanswered.</summary>
    public int MaxInFlight => Protocol switch
    {
        LoadProtocol.Ingest => Window,
        LoadProtocol.CoTcp when Workers is { } workers => ((workers - 1) / BusyConnections) + 1,
        _ => Pipeline,
    };

    /// <summary>Why the workload can't be run, in terms of its flags; null if it can.</summary>
    public string? Problem() =>
        Flag.Connections.Check(Connections)
        ?? Flag.Outside(Pipeline, 1, MaxPipeline)
        ?? Flag.Outside(Workers, 1, MaxWorkers)
        ?? Flag.Rate.Check(Rate)
        ?? Flag.Outside(MaxErrorPercent, 0, 100)
        ?? Flag.Outside(ReadShare, 0, 1)
        ?? Flag.Outside(Keys, 1, Script is null ? int.MaxValue : Pattern.MaxNumbers)
        ?? Flag.Outside(KeyBytes, 1, KvFrame.MaxKeyBytes)
        ?? Flag.Outside(ValueBytes, 0, Protocol == LoadProtocol.Kv ? KvFrame.MaxValueBytes : MaxLargeValueBytes)
        ?? Flag.Outside(Window, 1, MaxWindow)
        ?? Flag.Connections.Check(BusyEvery)
        ?? Flag.ConnectRate.Check(ConnectRate)
        ?? Flag.Outside(Threads, 1, 1024)
        ?? Flag.Seconds.Check(TimeoutSeconds)
        ?? Conflict();

    /// <summary>The workload in a line, for a heading.</summary>
    public string Describe()
    {
        string?[] parts =
        [
            $"{Subject()}{(Tls is null ? "" : " over TLS")}, {Connections:N0} connection{(Connections == 1 ? "" : "s")}",
            Handshakes == Handshakes.Once ? null : $"a {Handshakes.ToString().ToLowerInvariant()} handshake for each request",
            BusyEvery > 1 ? $"one in {BusyEvery} busy" : null,
            Workers is null ? null : $"{Workers:N0} workers",
            Rate is null ? null : $"{Rate:#,0.###} requests a second{(ArrivesAtRandom ? " at random times" : "")}",
            Pipeline > 1 && Protocol != LoadProtocol.Ingest ? $"pipeline {Pipeline:N0}" : null,
            Protocol switch
            {
                LoadProtocol.Script => $"{Keys:N0} keys",
                LoadProtocol.Http => null,
                LoadProtocol.Ingest when Window == 1 => $"{ValueBytes:N0}-byte messages in lock step",
                LoadProtocol.Ingest => $"{ValueBytes:N0}-byte messages, {Pipeline:N0} to a write",
                LoadProtocol.Heartbeat => $"{(KeepAlive ? "kept alive" : "a new one per request")}, {Keys:N0} devices",
                _ => $"{ReadShare:0.#%} reads, {Keys:N0} keys of {KeyBytes} bytes, values of {ValueBytes:N0}",
            },
        ];
        return string.Join(", ", parts.OfType<string>());
    }

    private string Subject() => Script is not null ? $"The script {PlainText.Of(Path.GetFileName(Script.Name))}"
        : Http?.ToString() ?? $"{Protocol}";

    private string? Conflict()
    {
        if (Workers is not null && Rate is not null)
            return "--Workers wait for each reply and --Rate keeps to a schedule. Give one of them.";
        if (Workers is not null && Protocol == LoadProtocol.CoTcp && Pipeline > 1)
            return "On CoTcp, --Workers sets how many requests are in flight. Leave --Pipeline out.";
        if (ConnectsPerRequest && (Pipeline > 1 || BusyEvery > 1))
            return $"--{(Pipeline > 1 ? nameof(Pipeline) : nameof(BusyEvery))} needs --KeepAlive: without it a connection carries one heartbeat.";
        if (Protocol == LoadProtocol.Ingest && Pipeline > Window)
            return $"--Pipeline {Pipeline} doesn't fit in --Window {Window}.";
        if (UsesStore && Keys > KeySpace.DistinctKeys(KeyBytes))
            return $"--KeyBytes {KeyBytes} allows at most {KeySpace.DistinctKeys(KeyBytes)} --Keys.";

        // A request that the socket hasn't taken yet is held in this process.
        long requests = (long)BusyConnections * (Protocol == LoadProtocol.Ingest ? Pipeline : MaxInFlight);
        int requestBytes = Script?.Requests.Max(step => step.Send.Length) ?? Http?.LongestBytes ?? (KeyBytes + ValueBytes);
        return requests * (double)requestBytes > MaxBytesInFlight
            ? $"{requests:N0} requests of {requestBytes:N0} bytes in flight exceed 1 GiB. Lower --Connections, --Pipeline, --Workers or the size of a request."
            : null;
    }
}
