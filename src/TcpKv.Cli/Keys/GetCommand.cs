using System.ComponentModel;
using System.Text;
using System.Text.Unicode;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Client;

namespace TcpKv.Cli.Keys;

internal sealed class GetSettings : KeySettings
{
    [CommandOption("--Output <FILE>")]
    [Description("Write the value to this file, not to standard output.")]
    public string? Output { get; init; }

    public override ValidationResult Validate() => Output is "" ? ValidationResult.Error("--Output needs the name of a file.") : base.Validate();
}

/// <summary><c>tcpkv get</c>: a file or a pipe gets exactly the value's bytes, and a terminal gets a line of text.</summary>
internal sealed class GetCommand : KeyCommand<GetSettings>
{
    /// <summary>Anyone may have stored the value, and a terminal obeys the control characters that it is sent.</summary>
    internal static string ForTerminal(byte[] value)
    {
        string text = Encoding.UTF8.GetString(value).ReplaceLineEndings("\n");
        return Utf8.IsValid(value) && !text.Any(c => char.IsControl(c) && c is not ('\n' or '\t'))
            ? text.EndsWith('\n') ? text : text + '\n'
            : throw new CliException($"The value is {value.Length} bytes that aren't plain text. Add --Output FILE, or redirect the output.");
    }

    protected override async Task RunAsync(KeyValueClient client, byte[] key, GetSettings settings, CancellationToken cancellation)
    {
        byte[] stored = await ReadAsync(client, key, cancellation)
            ?? throw new CliException(client is KvClient ? "The key is missing, or its value is empty: KV can't tell which." : "The key is missing.");

        if (settings.Output is not null)
        {
            // Not cancellable, so that Ctrl+C can't leave half a value in place of the old file.
            await File.WriteAllBytesAsync(settings.Output, stored, CancellationToken.None);
        }
        else if (Console.IsOutputRedirected)
        {
            await using Stream output = Console.OpenStandardOutput();
            await output.WriteAsync(stored, cancellation);
        }
        else
        {
            Console.Write(ForTerminal(stored));
        }
    }

    private static async Task<byte[]?> ReadAsync(KeyValueClient client, byte[] key, CancellationToken cancellation)
    {
        try
        {
            return await client.GetAsync(key, cancellation);
        }
        catch (TcpKvServerException refusal) when (client is KvClient)
        {
            // The only read that KV refuses is of a value too long for it.
            throw new CliException($"{refusal.Message} {KeySettings.UseCoTcp}");
        }
    }
}
