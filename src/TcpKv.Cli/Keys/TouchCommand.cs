using TcpKv.Client;

namespace TcpKv.Cli.Keys;

/// <summary><c>tcpkv touch</c>.</summary>
internal sealed class TouchCommand : KeyCommand<KeySettings>
{
    protected override async Task RunAsync(KeyValueClient client, byte[] key, KeySettings settings, CancellationToken cancellation)
    {
        if (client is not CoTcpClient coTcp)
            throw CliException.Usage($"KV has no expiry to renew. {KeySettings.UseCoTcp}");
        if (!await coTcp.TouchAsync(key, cancellation))
            throw new CliException("The key is missing, or has expired.");
    }
}
