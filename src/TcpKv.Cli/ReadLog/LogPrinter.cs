using TcpKv.Storage.Log;

namespace TcpKv.Cli.ReadLog;

/// <summary>Prints a log's messages, and says apart from them what it could not read.</summary>
internal sealed class LogPrinter(JsonLinesWriter output, TextWriter notices)
{
    private static readonly TimeSpan PollInterval = TimeSpan.FromMilliseconds(50);

    /// <summary>Whether messages are missing from the output.</summary>
    public bool HasMissedSome { get; private set; }

    /// <summary>Prints up to the end of the file or, when following, until it is cancelled.</summary>
    public async Task PrintAsync(string path, bool follow, CancellationToken cancellation)
    {
        if (Directory.Exists(path))
            throw new CliException($"Can't read {path}: it is a directory.");

        try
        {
            using var cursor = new LogCursor(path);
            PrintToTail(cursor, cancellation);
            while (follow && cursor.CanFollow)
            {
                await WaitForMoreAsync(cursor, cancellation);
                PrintToTail(cursor, cancellation);
            }

            if (cursor.Reader.Length > 0)
                Notice($"{path} ends in a torn tail of {cursor.Reader.Length} bytes, at offset {cursor.Reader.Offset}: a write that is under way, or was cut short.");
        }
        catch (InvalidDataException error)
        {
            throw new CliException($"Can't read {path}: {error.Message}.");
        }
    }

    private void PrintToTail(LogCursor cursor, CancellationToken cancellation)
    {
        LogReader reader = cursor.Reader;
        for (LogPart part; !cancellation.IsCancellationRequested && (part = reader.Read()) != LogPart.Tail;)
        {
            if (part == LogPart.Record)
                output.Write(reader.Record);
            else
                ReportMissing($"{cursor.FileName} is damaged at offset {reader.Offset}, for {reader.Length} bytes. The messages there are left out.");
        }

        output.Flush();
        cancellation.ThrowIfCancellationRequested();
    }

    private async Task WaitForMoreAsync(LogCursor cursor, CancellationToken cancellation)
    {
        CursorStep step = cursor.Advance();
        if (step == CursorStep.Waiting)
            await Task.Delay(PollInterval, cancellation);
        else if (step == CursorStep.MovedPastGap)
            ReportMissing($"Messages may be missing before {cursor.FileName}: the file before it was emptied or removed before it had been read.");
    }

    private void ReportMissing(string text)
    {
        HasMissedSome = true;
        Notice(text);
    }

    private void Notice(string text)
    {
        output.Flush();
        notices.WriteLine($"tcpkv: {text}");
    }
}
