using System.ComponentModel;
using System.Net;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Tls;
using TcpKv.Client;

namespace TcpKv.Cli.Hold;

internal sealed class HoldSettings : TlsSettings
{
    [CommandOption("--Servers|--Host <LIST>")]
    [Description("The servers, as host, host:port or unix:PATH, with commas between. server-{1..6} stands for six names.")]
    [DefaultValue("127.0.0.1")]
    public required string Servers { get; init; }

    [CommandOption("--Port <PORT>")]
    [Description("The KV port of a server that gives none.")]
    [DefaultValue(7000)]
    public int Port { get; init; }

    [CommandOption("--Connections <N>")]
    [Description("Connections in all. Each has a key of its own, and goes to that key's server.")]
    [DefaultValue(1000)]
    public int Connections { get; init; }

    [CommandOption("--DurationSeconds <N>")]
    [Description("How long to hold them, once all are established. 0 holds them until Ctrl+C or SIGTERM.")]
    [DefaultValue(60.0)]
    public double DurationSeconds { get; init; }

    [CommandOption("--Rate <N>")]
    [Description("Operations a second in all. Default: one for each connection.")]
    public double? Rate { get; init; }

    [CommandOption("--ConnectRate <N>")]
    [Description("The most connections to open in a second.")]
    [DefaultValue(5000.0)]
    public double ConnectRate { get; init; }

    [CommandOption("--SourceAddresses <ADDRESSES>")]
    [Description("Local addresses to connect from, such as 127.0.0.{1..40}. Each has its own range of ports.")]
    public string? SourceAddresses { get; init; }

    [CommandOption("--ConnectTimeoutSeconds <N>")]
    [Description("Give up when no new connection has been established for this long.")]
    [DefaultValue(60.0)]
    public double ConnectTimeoutSeconds { get; init; }

    [CommandOption("--TimeoutSeconds <N>")]
    [Description("How long to wait for a reply, and for one attempt to connect.")]
    [DefaultValue(10.0)]
    public double TimeoutSeconds { get; init; }

    [CommandOption("--Reconnect")]
    [Description("Count a lost connection as a drop, connect again, and accept that its server may have lost the key.")]
    public bool Reconnect { get; init; }

    [CommandOption("--Json <FILE>")]
    [Description("Also save the result as JSON.")]
    public string? Json { get; init; }

    public override ValidationResult Validate() => Flag.ToResult(
        Flag.Port.Check(Port)
        ?? Flag.Connections.Check(Connections)
        ?? Flag.SecondsOrZero.Check(DurationSeconds)
        ?? Flag.Rate.Check(Rate)
        ?? Flag.ConnectRate.Check(ConnectRate)
        ?? Flag.Seconds.Check(ConnectTimeoutSeconds)
        ?? Flag.Seconds.Check(TimeoutSeconds));

    /// <exception cref="CliException">The list is malformed.</exception>
    public (IReadOnlyList<ServerAddress> Addresses, ShardMap Shards) ParseServers() => Flag.Parse(nameof(Servers), () =>
    {
        var servers = ServerAddress.ParseList(string.Join(',', NameList.Expand(Servers)), Port);
        return (servers, new ShardMap(servers.Select(server => server.ShardName)));
    });

    /// <exception cref="CliException">The list is malformed.</exception>
    public IPAddress[] ParseSources() => Flag.Parse(nameof(SourceAddresses), () =>
    {
        IPAddress[] sources =
        [
            .. NameList.Expand(SourceAddresses ?? "").Distinct().Select(text =>
                IPAddress.TryParse(text, out IPAddress? address) ? address : throw new FormatException($"'{text}' is not an IP address.")),
        ];
        return sources.DistinctBy(source => source.AddressFamily).Count() > 1 ? throw new FormatException("Give IPv4 or IPv6 addresses, not both.") : sources;
    });
}
