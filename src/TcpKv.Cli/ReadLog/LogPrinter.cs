using System.Diagnostics;
using TcpKv.Storage;
using TcpKv.Storage.Log;

namespace TcpKv.Cli.ReadLog;

/// <summary>Prints a log's messages, and says apart from them what it could not read.</summary>
internal sealed class LogPrinter(JsonLinesWriter output, TextWriter notices, CursorFile? cursor)
{
    private static readonly TimeSpan PollInterval = TimeSpan.FromMilliseconds(50);
    private static readonly TimeSpan SaveInterval = TimeSpan.FromMilliseconds(200);

    /// <summary>Whether messages are missing from the output.</summary>
    public bool HasMissedSome { get; private set; }

    /// <summary>Prints up to the end or, when following, until it is cancelled. It blocks.</summary>
    public void Print(string path, bool follow, CancellationToken cancellation)
    {
        if (Directory.Exists(path))
            throw new CliException($"Can't read {path}: it is a directory.");

        try
        {
            using FileStream? file = cursor is null ? LogReader.OpenFile(path) : null;
            follow &= file is not { CanSeek: false };
            using IngestLogReader reader = cursor is not null ? IngestLogReader.Open(path, cursor.Saved, Report)
                : follow ? IngestLogReader.OpenCurrent(path, Report)
                : IngestLogReader.OpenStream(file!, path, Report);

            // A follower lets go of the first file, which may be deleted long before it ends.
            if (follow)
                file?.Dispose();
            do
            {
                PrintWhatIsThere(reader, cancellation);
            }
            while (follow && !cancellation.WaitHandle.WaitOne(PollInterval));
            cancellation.ThrowIfCancellationRequested();
        }
        catch (InvalidDataException error)
        {
            throw new CliException($"Can't read {path}: {error.Message}.");
        }
    }

    // The position is saved only after the output has been written, so a crash repeats messages and never skips one.
    private void PrintWhatIsThere(IngestLogReader reader, CancellationToken cancellation)
    {
        long savedAt = Stopwatch.GetTimestamp();
        while (!cancellation.IsCancellationRequested && reader.TryRead(out LogMessage message))
        {
            output.Write(message);
            if (!output.IsFull)
                continue;

            output.Flush();
            if (Stopwatch.GetElapsedTime(savedAt) < SaveInterval)
                continue;

            cursor?.Save(message.Position);
            savedAt = Stopwatch.GetTimestamp();
        }
        output.Flush();
        cursor?.Save(reader.Position);
    }

    private void Report(LogGap gap)
    {
        HasMissedSome |= gap.Kind != LogGapKind.TornTail;
        output.Flush();
        notices.WriteLine($"tcpkv: {gap.Message}");
    }
}
