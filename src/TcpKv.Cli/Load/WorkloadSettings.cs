using System.ComponentModel;
using Spectre.Console.Cli;

namespace TcpKv.Cli.Load;

/// <summary>The flags that describe a <see cref="Workload"/>. One that isn't given is null, so each command has its own defaults.</summary>
internal class WorkloadSettings : CommandSettings
{
    [CommandOption("--Protocol <NAME>")]
    [Description("Kv (the default), CoTcp, Ingest or Heartbeat.")]
    public LoadProtocol? Protocol { get; init; }

    [CommandOption("--Connections <N>")]
    [Description("Connections to open. Default: 64.")]
    public int? Connections { get; init; }

    [CommandOption("--Pipeline <N>")]
    [Description("Requests that a connection sends at once. Ingest: messages in each write. Default: 1.")]
    public int? Pipeline { get; init; }

    [CommandOption("--Workers <N>")]
    [Description("Callers that share the connections, each waiting for its reply. On Kv they queue for a connection; on CoTcp they don't.")]
    public int? Workers { get; init; }

    [CommandOption("--Rate <N>")]
    [Description("Requests a second in all, sent on a schedule and timed from when each was due. Default: as fast as replies come.")]
    public double? Rate { get; init; }

    [CommandOption("--ReadShare <SHARE>")]
    [Description("The share of requests that are reads, from 0 to 1. Default: 0.5.")]
    public double? ReadShare { get; init; }

    [CommandOption("--Keys <N>")]
    [Description("Distinct keys, or device ids for Heartbeat. Default: 100000.")]
    public int? Keys { get; init; }

    [CommandOption("--KeyBytes <N>")]
    [Description("The size of a key. Default: 32.")]
    public int? KeyBytes { get; init; }

    [CommandOption("--ValueBytes <N>")]
    [Description("The size of a value (at most 255 on Kv), or of an Ingest payload. Default: 32.")]
    public int? ValueBytes { get; init; }

    [CommandOption("--Window <N>")]
    [Description("Ingest: the most messages that a connection leaves unacknowledged; 1 is lock step. Default: 1048576.")]
    public int? Window { get; init; }

    [CommandOption("--KeepAlive")]
    [Description("Heartbeat: keep connections open. Default: a new connection for each request.")]
    public bool KeepAlive { get; init; }

    [CommandOption("--BusyEvery <N>")]
    [Description("Only every Nth connection sends requests, and the rest stay idle. Default: 1.")]
    public int? BusyEvery { get; init; }

    [CommandOption("--ConnectRate <N>")]
    [Description("Open this many connections a second, with the earlier ones already at work. Default: all at once.")]
    public double? ConnectRate { get; init; }

    [CommandOption("--Threads <N>")]
    [Description("Threads that make the load. Default: half the cores.")]
    public int? Threads { get; init; }

    [CommandOption("--TimeoutSeconds <N>")]
    [Description("How long to wait for a connection, and for the last replies. Default: 10.")]
    public double? TimeoutSeconds { get; init; }

    /// <summary>Whether any flag says what to send, as opposed to how the client runs.</summary>
    public bool DescribesWorkload => KeepAlive || Array.Exists<object?>(
        [Protocol, Connections, Pipeline, Workers, Rate, ReadShare, Keys, KeyBytes, ValueBytes, Window, BusyEvery, ConnectRate],
        flag => flag is not null);

    /// <exception cref="CliException">A flag is out of range, or has no meaning beside the others.</exception>
    public Workload ApplyTo(Workload defaults)
    {
        var workload = new Workload
        {
            Protocol = Protocol ?? defaults.Protocol,
            Connections = Connections ?? defaults.Connections,
            Pipeline = Pipeline ?? defaults.Pipeline,
            Workers = Workers ?? defaults.Workers,
            Rate = Rate ?? defaults.Rate,
            ReadShare = ReadShare ?? defaults.ReadShare,
            Keys = Keys ?? defaults.Keys,
            KeyBytes = KeyBytes ?? defaults.KeyBytes,
            ValueBytes = ValueBytes ?? defaults.ValueBytes,
            Window = Window ?? defaults.Window,
            KeepAlive = KeepAlive || defaults.KeepAlive,
            BusyEvery = BusyEvery ?? defaults.BusyEvery,
            ConnectRate = ConnectRate ?? defaults.ConnectRate,
            Threads = Threads ?? defaults.Threads,
            TimeoutSeconds = TimeoutSeconds ?? defaults.TimeoutSeconds,
        };
        if (!Enum.IsDefined(workload.Protocol))
            throw CliException.Usage($"--Protocol must be one of {string.Join(", ", Enum.GetNames<LoadProtocol>())}.");
        if (FlagWithoutEffect(workload) is { } flag)
            throw CliException.Usage($"--{flag} has no effect with --Protocol {workload.Protocol}.");
        return workload.Problem() is { } problem ? throw CliException.Usage(problem) : workload;
    }

    private string? FlagWithoutEffect(Workload workload) => workload switch
    {
        { UsesStore: false } when ReadShare is not null => nameof(ReadShare),
        { UsesStore: false } when KeyBytes is not null => nameof(KeyBytes),
        { Protocol: LoadProtocol.Ingest } when Keys is not null => nameof(Keys),
        { Protocol: LoadProtocol.Heartbeat } when ValueBytes is not null => nameof(ValueBytes),
        { Protocol: not LoadProtocol.Ingest } when Window is not null => nameof(Window),
        { Protocol: not LoadProtocol.Heartbeat } when KeepAlive => nameof(KeepAlive),
        _ => null,
    };
}
