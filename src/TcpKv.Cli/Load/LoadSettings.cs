using System.ComponentModel;
using Spectre.Console;
using Spectre.Console.Cli;

namespace TcpKv.Cli.Load;

internal sealed class LoadSettings : WorkloadSettings
{
    [CommandOption("--Host <HOST>")]
    [Description("The server's name or address, or unix:PATH.")]
    [DefaultValue("127.0.0.1")]
    public required string Host { get; init; }

    [CommandOption("--Port <PORT>")]
    [Description("The server's port for the protocol. Default: 7000 for Kv, 9096 for Heartbeat.")]
    public int? Port { get; init; }

    [CommandOption("--DurationSeconds <N>")]
    [Description("How long to measure.")]
    [DefaultValue(10.0)]
    public double DurationSeconds { get; init; }

    [CommandOption("--WarmUpSeconds <N>")]
    [Description("How long to load the server before measuring.")]
    [DefaultValue(2.0)]
    public double WarmUpSeconds { get; init; }

    [CommandOption("--Json <FILE>")]
    [Description("Also save the result as JSON.")]
    public string? Json { get; init; }

    /// <summary>An address names no site, and an app's AllowedHosts is likelier to allow localhost.</summary>
    protected override string HostHeader =>
        !Host.StartsWith("unix:", StringComparison.Ordinal) && Uri.TryCreate($"http://{Host}", UriKind.Absolute, out Uri? server) && server.HostNameType == UriHostNameType.Dns
            ? server.IdnHost
            : HttpFlags.LocalHost;

    public override ValidationResult Validate() => Flag.ToResult(
        Flag.Port.Check(Port)
        ?? Flag.Seconds.Check(DurationSeconds)
        ?? Flag.SecondsOrZero.Check(WarmUpSeconds));
}
