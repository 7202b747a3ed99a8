using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>One log file, locked and open for appending. Used by one thread at a time.</summary>
internal sealed class LogFile : IDisposable
{
    // Small enough to be still in the processor's cache when it is written, just after its checksums.
    private const int WriteChunkBytes = 512 * 1024;

    private const long CacheSliceBytes = 8 << 20;

    private readonly FileStream _stream;
    private readonly SafeFileHandle _handle;
    private readonly Action<SafeFileHandle> _flush;

    private LogFile(FileStream stream, Action<SafeFileHandle> flush)
    {
        _stream = stream;
        _handle = stream.SafeFileHandle;
        _flush = flush;
    }

    /// <summary>The full path that the file was opened by, with symbolic links followed.</summary>
    public string Path => _stream.Name;

    public LogHeader Header { get; private set; }

    /// <summary>How much of the file is known to be on the disk.</summary>
    public long Length { get; private set; }

    /// <summary>The size of the torn tail that opening cut off, after <see cref="Length"/>.</summary>
    public long CutBytes { get; private set; }

    /// <summary>Creates a log, or checks one from end to end and cuts off a torn tail.</summary>
    /// <exception cref="InvalidDataException">The file is foreign, newer or damaged. It is left as it was.</exception>
    /// <exception cref="IOException">It can't be written, or another server holds it.</exception>
    public static LogFile Open(string path, long previousFileId, Action<SafeFileHandle> flush)
    {
        if (Directory.Exists(path))
        {
            throw new IOException("it is a directory; name a file");
        }

        var stream = new FileStream(FollowLinks(path), FileMode.OpenOrCreate, FileAccess.ReadWrite, FileShare.Read | FileShare.Delete, bufferSize: 0);
        try
        {
            var file = new LogFile(stream, flush);
            file.Recover(previousFileId);
            return file;
        }
        catch
        {
            stream.Dispose();
            throw;
        }
    }

    /// <summary>The full path of the file itself. Rotation renames that, and leaves a symbolic link to it in place.</summary>
    public static string FollowLinks(string path)
    {
        var named = new FileInfo(path);
        return (named.LinkTarget is null ? named : named.ResolveLinkTarget(returnFinalTarget: true)!).FullName;
    }

    /// <summary>Whether this file has been renamed or removed, so that the path names another, or none.</summary>
    public bool HasLeft(string path)
    {
        bool hasLeft = LogHeader.At(path) != Header && !WasEmptied();

        // Outside Linux, a process loses its lock when it closes any handle to the file, as the line above may have.
        Disk.Lock(_handle);
        return hasLeft;
    }

    /// <summary>
    /// Signs and appends records, and returns once they are on the disk. If another program has emptied the file,
    /// as logrotate's copytruncate does, they go into a new log in the same file, with a new <see cref="Header"/>.
    /// </summary>
    public void Commit(Span<byte> records)
    {
        try
        {
            // The second check catches a truncation during the write, which leaves records behind a hole.
            do
            {
                if (WasEmptied())
                {
                    Begin(Header.FileId);
                }

                Write(records);
                _flush(_handle);
            }
            while (WasEmptied());
            DropOldSlices(Length, Length + records.Length);
            Length += records.Length;
        }
        catch
        {
            DropUnflushed();
            throw;
        }
    }

    public void Dispose() => _stream.Dispose();

    private void Recover(long previousFileId)
    {
        if (!_stream.CanSeek)
        {
            throw new IOException("it is not a regular file");
        }

        Disk.Lock(_handle);
        var reader = new LogReader(_stream);
        LogPart part;
        while ((part = reader.Read()) == LogPart.Record)
        {
        }

        if (part == LogPart.Damage)
        {
            throw new InvalidDataException(
                $"it is damaged at offset {reader.Offset}, for {reader.Length} bytes. Nothing was changed. "
                + "Move it aside to start a new log; `tcpkv read-log` still reads the rest of it");
        }

        (Length, CutBytes) = (reader.Offset, reader.Length);
        if (reader.Header is { } header)
        {
            Header = header;
            CutTo(Length);
            _flush(_handle);
        }
        else
        {
            Begin(previousFileId);
        }

        Disk.FlushDirectory(System.IO.Path.GetDirectoryName(Path)!);
    }

    private void Begin(long previousFileId)
    {
        (Header, Length) = (LogHeader.After(previousFileId), 0);
        CutTo(0);
        RandomAccess.Write(_handle, Header.ToBytes(), 0);
        _flush(_handle);
        Length = LogHeader.Size;
    }

    private bool WasEmptied()
    {
        if (LogHeader.Of(_stream) == Header && RandomAccess.GetLength(_handle) >= Length)
        {
            return false;
        }

        Span<byte> start = stackalloc byte[LogHeader.Size];
        return start[..RandomAccess.Read(_handle, start, 0)].ContainsAnyExcept((byte)0)
            ? throw new IOException("another program has overwritten or shortened the file")
            : true;
    }

    private void Write(Span<byte> records)
    {
        for (int written = 0, signed = 0; written < records.Length; written = signed)
        {
            while (signed < records.Length && signed - written < WriteChunkBytes)
            {
                signed += LogRecord.Sign(records[signed..], Header.FileId);
            }

            RandomAccess.Write(_handle, records[written..signed], Length + written);
            if (signed < records.Length)
            {
                Disk.StartWriteOut(_handle, Length + written, signed - written);
            }
        }
    }

    // Left alone, the log would take ever more of the page cache, and new pages cost far more than ones just freed.
    // The newest whole slice stays, for a reader that follows.
    private void DropOldSlices(long oldLength, long newLength)
    {
        for (long slice = Math.Max(0, (oldLength / CacheSliceBytes) - 1); slice < (newLength / CacheSliceBytes) - 1; slice++)
        {
            Disk.DropFromCache(_handle, slice * CacheSliceBytes, CacheSliceBytes);
        }
    }

    // After a failed flush the kernel may go on showing bytes that never reached the disk. Left in place, they
    // would pass the next recovery, and turn into damage beneath later commits at the next reboot.
    private void DropUnflushed()
    {
        try
        {
            if (LogHeader.Of(_stream) == Header)
            {
                CutTo(Length);
            }
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            // The failure that brought us here is the one to report.
        }
    }

    private void CutTo(long length)
    {
        if (RandomAccess.GetLength(_handle) > length)
        {
            RandomAccess.SetLength(_handle, length);
        }
    }
}
