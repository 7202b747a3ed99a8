using System.Buffers;
using System.ComponentModel;
using System.IO.Pipelines;
using System.Text;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Client;
using TcpKv.Wire;

namespace TcpKv.Cli.Keys;

internal sealed class SetSettings : KeySettings
{
    [CommandArgument(1, "[VALUE]")]
    [Description("The value, as text. Without it or --Input, the value is all of standard input.")]
    public string? Value { get; init; }

    [CommandOption("--Input <FILE>")]
    [Description("Store this file's bytes, exactly as they are.")]
    public string? Input { get; init; }

    public override ValidationResult Validate() => Input is "" ? ValidationResult.Error("--Input needs the name of a file.") : base.Validate();
}

/// <summary><c>tcpkv set</c>.</summary>
internal sealed class SetCommand : KeyCommand<SetSettings>
{
    protected override async Task RunAsync(KeyValueClient client, byte[] key, SetSettings settings, CancellationToken cancellation)
    {
        string? value = settings.Value is null ? null : LiteralWords.Reveal(settings.Value);
        if (value is not null && settings.Input is not null)
            throw CliException.Usage("Give a value or --Input, not both.");
        if (value is null && settings.Input is null && !Console.IsInputRedirected)
            throw CliException.Usage("Give a value after the key, a file with --Input, or a pipe into standard input.");

        int limit = client is KvClient ? KvFrame.MaxValueBytes : new KeyValueClientOptions().MaxValueBytes;

        // A read of standard input ignores the token.
        byte[] bytes = value is null ? await Task.Run(() => ReadPastAsync(settings.Input, limit)).WaitAsync(cancellation) : Encoding.UTF8.GetBytes(value);
        if (bytes.Length > limit)
        {
            throw CliException.Usage(client is KvClient
                ? $"The value is over {limit} bytes, which KV can't carry. {KeySettings.UseCoTcp}"
                : $"The value is over {limit >> 20} MiB, which no server can hold.");
        }

        await client.SetAsync(key, bytes, cancellation);
    }

    /// <summary>Reads to the end, or to just past the limit, since a pipe or a device may have no end.</summary>
    private static async Task<byte[]> ReadPastAsync(string? file, int limit)
    {
        if (Directory.Exists(file))
            throw CliException.Usage($"--Input: '{file}' is a directory, not a file.");

        await using Stream input = file is null ? Console.OpenStandardInput() : File.OpenRead(file);
        var reader = PipeReader.Create(input, new StreamPipeReaderOptions(bufferSize: 64 * 1024));
        return (await reader.ReadAtLeastAsync(limit + 1)).Buffer.ToArray();
    }
}
