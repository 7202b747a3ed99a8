namespace TcpKv.Storage.Log;

/// <summary>A log file as it was at one moment.</summary>
/// <param name="Path">The name that it had.</param>
/// <param name="Header">Its header.</param>
/// <param name="Length">Its size.</param>
/// <param name="BegunAt">The time of its first record, which a copy keeps, or of the file if it has none.</param>
internal sealed record LogFileInfo(string Path, LogHeader Header, long Length, DateTime BegunAt)
{
    public long Id => Header.FileId;

    public long PreviousId => Header.PreviousFileId;

    /// <summary>Null if the file has no valid header.</summary>
    public static LogFileInfo? Of(FileStream file)
    {
        if (!file.CanSeek || LogHeader.Of(file) is not { } header)
            return null;

        Span<byte> first = stackalloc byte[LogRecord.HeaderSize];
        int count = RandomAccess.Read(file.SafeFileHandle, first, LogHeader.Size);
        DateTime begunAt = LogRecord.SizeOf(first[..count], header.FileId) > 0
            ? new LogRecord(first).ReceivedAt
            : File.GetLastWriteTimeUtc(file.SafeFileHandle);
        return new LogFileInfo(file.Name, header, file.Length, begunAt);
    }

    /// <summary>Null if the path names no file, or one with no valid header.</summary>
    /// <exception cref="IOException">There is a file, but it can't be read.</exception>
    public static LogFileInfo? Read(string path)
    {
        // The size also keeps out pipes and devices, whose opening may never return.
        using FileStream? file = LogFile.LengthAt(path) >= LogHeader.Size ? OpenIfThere(path) : null;
        return file is null ? null : Of(file);
    }

    /// <summary>Like <see cref="Read"/>, but a file that can't be read counts as no log.</summary>
    public static LogFileInfo? ReadOrNull(string path)
    {
        try
        {
            return Read(path);
        }
        catch (Exception error) when (Disk.IsFileSystemError(error))
        {
            return null;
        }
    }

    public static FileStream? OpenIfThere(string path)
    {
        try
        {
            return LogReader.OpenFile(path);
        }
        catch (FileNotFoundException)
        {
            return null;
        }
    }
}
