using System.Diagnostics;
using TcpKv.Storage;
using TcpKv.Storage.Log;

namespace TcpKv.Cli.ReadLog;

/// <summary>Prints a log's messages, and says apart from them what it could not read.</summary>
internal sealed class LogPrinter(JsonLinesWriter output, TextWriter notices, CursorFile? cursor, bool stopsAtGap)
{
    private static readonly TimeSpan PollInterval = TimeSpan.FromMilliseconds(50);
    private static readonly TimeSpan SaveInterval = TimeSpan.FromMilliseconds(200);

    private readonly Checkpoints? _checkpoints = cursor is null ? null : new Checkpoints(cursor);

    /// <summary>Whether messages are missing from the output.</summary>
    public bool HasFoundGap { get; private set; }

    public bool HasStopped => stopsAtGap && HasFoundGap;

    /// <summary>Prints up to the end or, when following, until it is cancelled or <see cref="HasStopped"/>. It blocks.</summary>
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

            // The last run was killed, and its half line must not swallow this one's first.
            if (cursor is { MayEndInPartialLine: true })
                output.EndLine();

            do
            {
                PrintWhatIsThere(reader, cancellation);
            }
            while (follow && !HasStopped && !cancellation.WaitHandle.WaitOne(PollInterval));

            if (_checkpoints?.WaitForReader() == false)
                notices.WriteLine($"tcpkv: The last lines lay unread for {Checkpoints.StallTimeout.TotalSeconds} s, so the next run prints them again.");

            cancellation.ThrowIfCancellationRequested();
        }
        catch (InvalidDataException error)
        {
            throw new CliException($"Can't read {path}: {error.Message}.");
        }
    }

    // The position is saved only after the output has been read, so a crash repeats messages and never skips one.
    private void PrintWhatIsThere(IngestLogReader reader, CancellationToken cancellation)
    {
        long savedAt = Stopwatch.GetTimestamp();
        LogPosition? beforeUnprinted = null;
        while (!cancellation.IsCancellationRequested && reader.TryRead(out LogMessage message))
        {
            if (HasStopped)
            {
                beforeUnprinted = message.Position with { MessagesRead = message.Position.MessagesRead - 1 };
                break;
            }

            output.Write(message);
            if (!output.IsFull)
                continue;

            Flush();
            _checkpoints?.Add(output.FlushedBytes, message.Position);
            if (Stopwatch.GetElapsedTime(savedAt) < SaveInterval)
                continue;

            _checkpoints?.SaveWhatWasRead();
            savedAt = Stopwatch.GetTimestamp();
        }

        Flush();
        if (cursor is { MayEndInPartialLine: true })
        {
            // Until then, a power cut can still leave half a line in a file.
            StandardOutput.FlushToDisk();
            cursor.EndWriting();
        }

        _checkpoints?.Add(output.FlushedBytes, beforeUnprinted ?? reader.Position);
        _checkpoints?.SaveWhatWasRead();
    }

    private void Flush()
    {
        if (output.IsEmpty)
            return;

        cursor?.BeginWriting();
        output.Flush();
    }

    private void Report(LogGap gap)
    {
        HasFoundGap |= gap.Kind != LogGapKind.TornTail;
        Flush();
        notices.WriteLine($"tcpkv: {gap.Message}");
    }
}
