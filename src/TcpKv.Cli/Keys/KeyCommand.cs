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
        // The parser's own list of the words after -- has "-" for "-5".
        string[] words = [.. settings.Arguments.OfType<string>(), .. context.Arguments.SkipWhile(word => word != "--").Skip(1)];
        if (words.Length == 0)
            throw CliException.Usage($"Name a key, as in: tcpkv {context.Name} greeting");
        if (words.Length > settings.Arguments.Count())
            throw CliException.Usage("There are too many words after --. Flags go before it, and text with spaces needs quotes.");

        byte[] key = Encoding.UTF8.GetBytes(words[0]);
        if (key.Length > KvFrame.MaxKeyBytes)
            throw CliException.Usage($"A key has at most {KvFrame.MaxKeyBytes} bytes, and this one has {key.Length}.");

        using KeyValueClient client = settings.CreateClient();
        try
        {
            await RunAsync(client, key, words.ElementAtOrDefault(1), settings, cancellationToken);
            return ExitCodes.Success;
        }
        catch (TcpKvException error)
        {
            throw new CliException(error.Message);
        }
    }

    protected abstract Task RunAsync(KeyValueClient client, byte[] key, string? value, TSettings settings, CancellationToken cancellation);
}
