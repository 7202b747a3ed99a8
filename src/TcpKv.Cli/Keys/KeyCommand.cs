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
        if (LiteralWords.WasGarbled(settings.Key))
            throw CliException.Usage("The key isn't valid UTF-8, so it could be taken for another. Set the terminal to UTF-8.");

        byte[] key = Encoding.UTF8.GetBytes(LiteralWords.Unescape(settings.Key));
        if (key.Length > KvFrame.MaxKeyBytes)
            throw CliException.Usage($"A key has at most {KvFrame.MaxKeyBytes} bytes, and this one has {key.Length}.");

        using KeyValueClient client = settings.CreateClient();
        await RunAsync(client, key, settings, cancellationToken);
        return ExitCodes.Success;
    }

    protected abstract Task RunAsync(KeyValueClient client, byte[] key, TSettings settings, CancellationToken cancellation);
}
