namespace TcpKv.Storage.Log;

/// <summary>
/// Tells what a power cut leaves from other damage. A disk stores the sectors of a commit in any order, and those that
/// it never got read as zeros. A commit begins only once the one before is flushed, so only the last can be torn.
/// </summary>
internal static class TornCommit
{
    // Larger sectors and pages are runs of these.
    private const int SectorBytes = 512;

    /// <summary>Whether the bad record at this offset is in the last commit, and unwritten sectors explain all damage from there on.</summary>
    public static bool StartsAt(FileStream file, long offset)
    {
        var reader = new LogReader(file);
        if (reader.Header is not { FileId: long fileId })
            return false;

        reader.MoveTo(offset);
        for (LogPart part; (part = reader.Read()) != LogPart.Tail;)
        {
            if (part == LogPart.Damage && !IsUnwritten(file, fileId, reader.Offset, reader.End))
                return false;

            // The zeros may have swallowed the end of an earlier commit, which the size of this one gives away.
            if (part == LogPart.Record && reader.Record.EndsCommit)
                return reader.End == file.Length && (reader.Record.CommitBytes is not { } bytes || reader.Offset - bytes <= offset);
        }

        return reader.Offset > offset || IsUnwritten(file, fileId, offset, reader.End);
    }

    /// <summary>Checks the bad record at the start, and the next one if its offset is known.</summary>
    private static bool IsUnwritten(FileStream file, long fileId, long start, long end)
    {
        Span<byte> header = stackalloc byte[LogRecord.HeaderSize];
        int size = LogRecord.SizeOf(header[..RandomAccess.Read(file.SafeFileHandle, header, start)], fileId);
        return size == 0
            ? HasEmptySector(file, start, start + header.Length)
            : HasEmptySector(file, start, start + size) && (start + size >= end || HasEmptySector(file, start + size, start + size + header.Length));
    }

    // The first sector counts from the record's start: an earlier write may have stored the bytes before it.
    private static bool HasEmptySector(FileStream file, long start, long end)
    {
        Span<byte> sector = stackalloc byte[SectorBytes];
        for (long at = start; at < end; at += SectorBytes - (at % SectorBytes))
        {
            int count = RandomAccess.Read(file.SafeFileHandle, sector[(int)(at % SectorBytes)..], at);
            if (count == 0)
                return false;
            if (!sector.Slice((int)(at % SectorBytes), count).ContainsAnyExcept((byte)0))
                return true;
        }

        return false;
    }
}
