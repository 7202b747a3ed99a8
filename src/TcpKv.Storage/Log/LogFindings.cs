namespace TcpKv.Storage.Log;

/// <summary>What follows the valid records at the start of a file.</summary>
internal enum TailKind
{
    /// <summary>Nothing, or a write that was cut short.</summary>
    Unfinished,

    /// <summary>Bad bytes with no record after them: the rest of a <see cref="TornCommit"/>, or damage to the very end.</summary>
    Unreadable,

    /// <summary>The rest of a <see cref="TornCommit"/>, with records after its unwritten sectors.</summary>
    HoleBeforeRecords,
}

/// <summary>The state of a file that is to be appended to. The default stands for one whose bytes are all to be dropped.</summary>
/// <param name="Header">Null for a log that has not begun.</param>
/// <param name="ValidBytes">Where the valid records at the start end.</param>
/// <param name="TornBytes">The size of what follows that.</param>
/// <param name="OpenCommitBytes">The size of the valid records after the end of the last whole commit.</param>
/// <param name="Tail">What the torn bytes are.</param>
internal readonly record struct LogFindings(
    LogHeader? Header, long ValidBytes, long TornBytes, int OpenCommitBytes, TailKind Tail)
{
    /// <summary>Reads the file from end to end.</summary>
    /// <exception cref="InvalidDataException">It is foreign, newer or damaged.</exception>
    public static LogFindings Of(FileStream file, CancellationToken cancellation)
    {
        var reader = new LogReader(file);
        int openCommitBytes = 0;
        LogPart part;
        while ((part = reader.Read()) == LogPart.Record)
        {
            cancellation.ThrowIfCancellationRequested();
            openCommitBytes = reader.Record.EndsCommit ? 0 : openCommitBytes + (int)reader.Length;
        }

        bool isTorn = reader.Length > 0 && TornCommit.StartsAt(file, reader.Offset);
        if (part == LogPart.Damage && !isTorn)
        {
            throw new InvalidDataException(
                $"it is damaged at offset {reader.Offset}, for {reader.Length} bytes. Nothing was changed. "
                + "Move it aside to start a new log; `tcpkv read-log` still reads the rest of it");
        }

        TailKind tail = part == LogPart.Damage ? TailKind.HoleBeforeRecords
            : isTorn || !IsCutShort(file, reader) ? TailKind.Unreadable
            : TailKind.Unfinished;
        return new LogFindings(reader.Header, reader.Offset, file.Length - reader.Offset, openCommitBytes, tail);
    }

    /// <summary>Whether the tail is too short for a message, or is the start of a longer record.</summary>
    private static bool IsCutShort(FileStream file, LogReader tail)
    {
        if (tail.Length <= LogRecord.HeaderSize)
            return true;

        Span<byte> header = stackalloc byte[LogRecord.HeaderSize];
        int count = RandomAccess.Read(file.SafeFileHandle, header, tail.Offset);
        return LogRecord.SizeOf(header[..count], tail.Header!.Value.FileId) > tail.Length;
    }
}
