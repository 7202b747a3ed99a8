using System.Buffers;
using System.ComponentModel;
using System.IO.Pipelines;
using System.Text;
using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Client;
using TcpKv.Services.Stdio;
using TcpKv.Wire;

namespace TcpKv.Cli.Keys;

internal sealed class SetSettings : KeySettings
{
    private const double MaxExpirySeconds = 1e10;

    [CommandArgument(1, "[VALUE]")]
    [Description("The value, as text. Without it or --Input, the value is all of standard input.")]
    public string? Value { get; init; }

    [CommandOption("--Input <FILE>")]
    [Description("Store this file's bytes, exactly as they are.")]
    public string? Input { get; init; }

    [CommandOption("--LifetimeSeconds <N>")]
    [Description("The key expires this long from now. It needs CoTCP.")]
    public double? LifetimeSeconds { get; init; }

    [CommandOption("--SlidingSeconds <N>")]
    [Description("The key expires once it hasn't been read or touched for this long. It needs CoTCP.")]
    public double? SlidingSeconds { get; init; }

    public bool Expires => (LifetimeSeconds ?? SlidingSeconds) is not null;

    public override ValidationResult Validate() =>
        (Flag.Outside(LifetimeSeconds, 0.001, MaxExpirySeconds)
        ?? Flag.Outside(SlidingSeconds, 0.001, MaxExpirySeconds)
        ?? (Expires && Protocol == KeyProtocol.Kv ? $"KV has no expiry. {UseCoTcp}" : null)
        ?? (Input is "" ? "--Input needs the name of a file." : null)) is { } problem
            ? ValidationResult.Error(problem)
            : base.Validate();
}

/// <summary><c>tcpkv set</c>.</summary>
internal sealed class SetCommand : KeyCommand<SetSettings>
{
    protected override async Task RunAsync(KeyValueClient client, byte[] key, SetSettings settings, CancellationToken cancellation)
    {
        string? value = settings.Value is null ? null : LiteralWords.Unescape(settings.Value);
        if (value is not null && LiteralWords.WasGarbled(value))
            throw CliException.Usage("The value isn't valid UTF-8. To store other bytes, put them in a file and give it as --Input.");
        if (value is not null && settings.Input is not null)
            throw CliException.Usage("Give a value or --Input, not both.");
        if (value is null && settings.Input is null && !Console.IsInputRedirected)
            throw CliException.Usage("Give a value after the key, a file with --Input, or a pipe into standard input.");

        int limit = client is KvClient ? KvFrame.MaxValueBytes : new KeyValueClientOptions().MaxValueBytes;

        // A read of standard input ignores the token.
        byte[] bytes = value is null ? await Task.Run(() => ReadBoundedAsync(settings.Input, limit)).WaitAsync(cancellation) : Encoding.UTF8.GetBytes(value);
        if (bytes.Length > limit)
        {
            throw CliException.Usage(client is KvClient
                ? $"The value is over {limit} bytes, which KV can't carry. {KeySettings.UseCoTcp}"
                : $"The value is over {limit >> 20} MiB, which no server can hold.");
        }

        await (settings.Expires
            ? ((CoTcpClient)client).SetExpiringAsync(key, bytes, Time(settings.LifetimeSeconds), Time(settings.SlidingSeconds), cancellation)
            : client.SetAsync(key, bytes, cancellation));
    }

    private static TimeSpan? Time(double? seconds) => seconds is null ? null : TimeSpan.FromSeconds(seconds.Value);

    /// <summary>Reads to the end, or to just past the limit, since a pipe or a device may have no end.</summary>
    private static async Task<byte[]> ReadBoundedAsync(string? file, int limit)
    {
        if (Directory.Exists(file))
            throw CliException.Usage($"--Input: '{file}' is a directory, not a file.");

        await using Stream input = file is null ? StandardStream.OpenInput() : File.OpenRead(file);
        var reader = PipeReader.Create(input, new StreamPipeReaderOptions(bufferSize: 64 * 1024));
        return (await reader.ReadAtLeastAsync(limit + 1)).Buffer.ToArray();
    }
}
