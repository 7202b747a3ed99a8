using System.ComponentModel;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Tls;
using TcpKv.Client;

namespace TcpKv.Cli.Keys;

internal enum KeyProtocol
{
    Kv,
    CoTcp,
}

/// <summary>The flags that <c>get</c>, <c>set</c>, <c>delete</c> and <c>touch</c> share.</summary>
internal class KeySettings : TlsSettings
{
    public const string UseCoTcp = "Add --Protocol CoTcp, and give the server's CoTcpPort as --Port.";

    private const int DefaultKvPort = 7000;

    [CommandArgument(0, "<KEY>")]
    [Description("Up to 255 bytes of UTF-8. Put -- before a key or value that starts with a hyphen.")]
    public required string Key { get; init; }

    [CommandOption("--Host <HOST>")]
    [Description("The server's name or address, unix:PATH, or host:port,host:port,... of servers that share the keys.")]
    [DefaultValue("127.0.0.1")]
    public required string Host { get; init; }

    [CommandOption("--Port <PORT>")]
    [Description("The server's Port, by default 7000, or with --Protocol CoTcp its CoTcpPort.")]
    public int? Port { get; init; }

    [CommandOption("--Protocol <PROTOCOL>")]
    [Description("Kv, or CoTcp for deletes and for values over 255 bytes.")]
    [DefaultValue(KeyProtocol.Kv)]
    public KeyProtocol Protocol { get; init; }

    [CommandOption("--TimeoutSeconds <SECONDS>")]
    [Description("How long to wait for the reply.")]
    [DefaultValue(10.0)]
    public double TimeoutSeconds { get; init; }

    public override ValidationResult Validate() => Flag.ToResult(
        Flag.Port.Check(Port)
        ?? Flag.Outside(TimeoutSeconds, 0.001, TimeSpan.SecondsPerDay)
        ?? (Enum.IsDefined(Protocol) ? null : "--Protocol must be Kv or CoTcp."));

    public KeyValueClient CreateClient()
    {
        int? port = Port ?? (Protocol == KeyProtocol.Kv ? DefaultKvPort : null);
        var options = new KeyValueClientOptions { Timeout = TimeSpan.FromSeconds(TimeoutSeconds), Tls = ReadTls()?.ToClientOptions() };
        try
        {
            IReadOnlyList<ServerAddress> servers = ServerAddress.ParseList(Host, port);
            return Protocol == KeyProtocol.Kv ? new KvClient(servers, options) : new CoTcpClient(servers, options);
        }
        catch (Exception error) when (error is FormatException or ArgumentException)
        {
            throw CliException.Usage(port is null && !Host.Contains(':')
                ? "--Protocol CoTcp has no usual port. Give the server's --CoTcpPort as --Port."
                : $"--Host: {error.Message}");
        }
    }
}
