using System.Text;
using Spectre.Console.Cli;
using TcpKv.Client;
using TcpKv.Wire;

namespace TcpKv.Cli.Keys;

/// <summary>A command that makes one call about one key.</summary>
internal abstract class KeyCommand<TSettings> : AsyncCommand<TSettings>
    where TSettings : KeySettings
{
    public sealed override async Task<int> ExecuteAsync(CommandContext context, TSettings settings, CancellationToken cancellationToken)
    {
        byte[] key = Encoding.UTF8.GetBytes(LiteralWords.Reveal(settings.Key));
        if (key.Length > KvFrame.MaxKeyBytes)
            throw CliException.Usage($"A key has at most {KvFrame.MaxKeyBytes} bytes, and this one has {key.Length}.");

        using KeyValueClient client = settings.CreateClient();
        try
        {
            await RunAsync(client, key, settings, cancellationToken);
            return ExitCodes.Success;
        }
        catch (TcpKvException error)
        {
            throw new CliException(error.Message);
        }
    }

    protected abstract Task RunAsync(KeyValueClient client, byte[] key, TSettings settings, CancellationToken cancellation);
}
