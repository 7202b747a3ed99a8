using System.ComponentModel;
using Spectre.Console.Cli;
using TcpKv.Services.Stdio;

namespace TcpKv.Cli.ReadLog;

/// <summary><c>tcpkv read-log</c>.</summary>
internal sealed class ReadLogCommand : AsyncCommand<ReadLogCommand.Settings>
{
    /// <summary>How long the command may take to save the cursor after Ctrl+C. A read or write that waits on a pipe can't be cancelled.</summary>
    private static readonly TimeSpan ShutdownTimeout = TimeSpan.FromMilliseconds(500);

    public override async Task<int> ExecuteAsync(CommandContext context, Settings settings, CancellationToken cancellationToken)
    {
        if (settings.Files.Any(string.IsNullOrEmpty))
            throw CliException.Usage("FILE is empty. Name an ingest log.");
        if (settings.Cursor is not null && settings.Files.Length > 1)
            throw CliException.Usage("--Cursor takes one FILE, the server's IngestLog. It finds the rotated files by itself.");

        Task<int> printing = Task.Factory.StartNew(
            () => Print(settings, StandardStream.OpenOutput(), Console.Error, cancellationToken),
            CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);
        await Task.WhenAny(printing, Task.Delay(Timeout.Infinite, cancellationToken));
        await Task.WhenAny(printing, Task.Delay(ShutdownTimeout, CancellationToken.None));
        return await printing.WaitAsync(cancellationToken);
    }

    public static int Print(Settings settings, Stream stdout, TextWriter notices, CancellationToken cancellation)
    {
        using var output = new JsonLinesWriter(stdout);
        CursorFile? cursor = settings.Cursor is null ? null : new CursorFile(settings.Cursor);

        // A command that never ends could tell a script of a gap in no other way.
        var printer = new LogPrinter(output, notices, cursor, stopsAtGap: settings.Follow);
        try
        {
            foreach ((int index, string file) in settings.Files.Index().TakeWhile(_ => !printer.HasStopped))
                printer.Print(file, settings.Follow && index == settings.Files.Length - 1, cancellation);
        }
        catch (IOException error) when (StandardStream.IsBrokenPipe(error))
        {
            // The reader has seen enough, as `head` does, and no half line awaits the next run.
            cursor?.EndWriting();
        }
        return printer.HasFoundGap ? ExitCodes.Failure : ExitCodes.Success;
    }

    internal sealed class Settings : CommandSettings
    {
        [CommandArgument(0, "<FILE>")]
        [Description("The log. Several are printed in the order given.")]
        public string[] Files { get; init; } = [];

        [CommandOption("--Follow")]
        [Description("At the end of the last file, wait for more, also across rotations. A gap in the log ends it, with status 1.")]
        public bool Follow { get; init; }

        [CommandOption("--Cursor <FILE>")]
        [Description("Go on from the position in this file, and keep it up to date. Without one yet, start at the oldest rotated file.")]
        public string? Cursor { get; init; }
    }
}
