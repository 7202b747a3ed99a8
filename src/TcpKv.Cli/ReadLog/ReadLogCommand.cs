using System.ComponentModel;
using Microsoft.Win32.SafeHandles;
using Spectre.Console.Cli;

namespace TcpKv.Cli.ReadLog;

/// <summary><c>tcpkv read-log</c>.</summary>
internal sealed class ReadLogCommand : AsyncCommand<ReadLogCommand.Settings>
{
    private const int BrokenPipe = 32;

    public override async Task<int> ExecuteAsync(CommandContext context, Settings settings, CancellationToken cancellationToken)
    {
        if (settings.Files.Any(string.IsNullOrEmpty))
            throw CliException.Usage("FILE is empty. Name an ingest log.");

        await using Stream stdout = OpenStandardOutput();
        using var output = new JsonLinesWriter(stdout);
        var printer = new LogPrinter(output, Console.Error);
        try
        {
            foreach ((int index, string file) in settings.Files.Index())
                await printer.PrintAsync(file, settings.Follow && index == settings.Files.Length - 1, cancellationToken);
        }
        catch (IOException error) when (error.HResult == BrokenPipe)
        {
            // The reader has seen enough, as `head` does.
        }

        return printer.HasMissedSome ? ExitCodes.Failure : ExitCodes.Success;
    }

    // The console's own stream hides a broken pipe, so `read-log --Follow | head` would never end.
    private static Stream OpenStandardOutput()
    {
        if (OperatingSystem.IsWindows() || !Console.IsOutputRedirected)
            return Console.OpenStandardOutput();

        var direct = new FileStream(new SafeFileHandle(1, ownsHandle: false), FileAccess.Write, bufferSize: 0);
        return direct.CanSeek ? Console.OpenStandardOutput() : direct;
    }

    internal sealed class Settings : CommandSettings
    {
        [CommandArgument(0, "<FILE>")]
        [Description("The log. Several are printed in the order given.")]
        public string[] Files { get; init; } = [];

        [CommandOption("--Follow")]
        [Description("At the end of the last file, wait for more, also across rotations.")]
        public bool Follow { get; init; }
    }
}
