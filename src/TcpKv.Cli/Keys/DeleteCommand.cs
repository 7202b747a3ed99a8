using TcpKv.Client;

namespace TcpKv.Cli.Keys;

/// <summary><c>tcpkv delete</c>.</summary>
internal sealed class DeleteCommand : KeyCommand<KeySettings>
{
    protected override async Task RunAsync(KeyValueClient client, byte[] key, KeySettings settings, CancellationToken cancellation)
    {
        if (client is not CoTcpClient coTcp)
            throw CliException.Usage($"KV has no delete. {KeySettings.UseCoTcp}");
        if (!await coTcp.DeleteAsync(key, cancellation))
            throw new CliException("The key is missing, so nothing was deleted.");
    }
}
