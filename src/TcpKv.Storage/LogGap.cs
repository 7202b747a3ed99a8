namespace TcpKv.Storage;

/// <summary>Why a reader could not give a part of the log.</summary>
public enum LogGapKind
{
    /// <summary>Bytes fail their checksums. Reading goes on after them.</summary>
    Damaged,

    /// <summary>A file was removed, compressed or emptied before it had been read to its end. Reading goes on with the next.</summary>
    Removed,

    /// <summary>The position is past the end of its file, or the file holds other messages there. It is read again from its start.</summary>
    PositionNotFound,

    /// <summary>A file ends in an unfinished write. No acknowledged message is missing, unless the file is an incomplete copy.</summary>
    TornTail,
}

/// <summary>A part of an ingest log that a reader could not give.</summary>
public sealed class LogGap
{
    private LogGap(LogGapKind kind, string message)
    {
        Kind = kind;
        Message = message;
    }

    /// <summary>What is wrong.</summary>
    public LogGapKind Kind { get; }

    /// <summary>The same for people, with the file and the offset.</summary>
    public string Message { get; }

    /// <summary>The <see cref="Message"/>.</summary>
    public override string ToString() => Message;

    internal static LogGap Damage(string file, long offset, long bytes) => new(
        LogGapKind.Damaged, $"{file} is damaged at offset {offset}, for {bytes} bytes. The messages there are left out.");

    internal static LogGap InvalidFile(string file) => new(
        LogGapKind.Damaged, $"{file} is named like a rotated log, but has no header that can be read. It is left out.");

    internal static LogGap TornTail(string file, long offset, long bytes) => new(
        LogGapKind.TornTail, $"{file} ends in a torn tail of {bytes} bytes, at offset {offset}: a write that is under way, or was cut short.");

    internal static LogGap FileGone(string next) => new(
        LogGapKind.Removed, $"Messages may be missing before {next}: the file before it was compressed or removed before it had been read.");

    internal static LogGap PositionFileGone(string next) => new(
        LogGapKind.Removed,
        $"Messages may be missing before {next}: the file that was being read has been emptied, compressed or removed, or belongs to another log.");

    internal static LogGap Emptied(string file) => new(
        LogGapKind.Removed, $"Messages may be missing: {file} was emptied while it was being read. Reading goes on in its copy.");

    internal static LogGap PositionNotFound(string file, long offset, long fileBytes) => new(
        LogGapKind.PositionNotFound,
        (offset >= fileBytes
            ? $"The position, at offset {offset}, is past the end of {file}, which has {fileBytes} bytes"
            : $"The position, at offset {offset}, no longer matches {file}")
        + ": the file was shortened or restored. It is read again from its start.");
}
