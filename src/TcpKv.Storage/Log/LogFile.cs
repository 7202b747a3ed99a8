using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>
/// One log file, open for appending. Used by one thread at a time. <see cref="Open"/> and <see cref="Check"/> write
/// nothing and take every descriptor that is needed, so that a server can keep its old file when they fail.
/// </summary>
internal sealed class LogFile : IDisposable
{
    // Small enough to be still in the processor's cache when it is written, just after its checksums.
    private const int WriteChunkBytes = 512 * 1024;

    private const long CacheSliceBytes = 8 << 20;

    private readonly FileStream _stream;
    private readonly SafeFileHandle _handle;
    private readonly SafeFileHandle? _directory;
    private readonly Action<SafeFileHandle> _flush;

    private LogFile(FileStream stream, SafeFileHandle? directory, Action<SafeFileHandle> flush)
    {
        _stream = stream;
        _handle = stream.SafeFileHandle;
        _directory = directory;
        _flush = flush;
    }

    /// <summary>The full path that the file was opened by, with symbolic links followed.</summary>
    public string Path => _stream.Name;

    public LogHeader Header { get; private set; }

    /// <summary>How much of the file is known to be on the disk.</summary>
    public long Length { get; private set; }

    /// <inheritdoc cref="Disk.IsDeleted"/>
    public bool? IsDeleted => Disk.IsDeleted(_handle);

    /// <summary>Whether the file starts with nothing, or with the hole that a write leaves after a truncation.</summary>
    public bool WasEmptied
    {
        get
        {
            Span<byte> start = stackalloc byte[LogHeader.Size];
            return !start[..RandomAccess.Read(_handle, start, 0)].ContainsAnyExcept((byte)0);
        }
    }

    private long ActualLength => RandomAccess.GetLength(_handle);

    /// <summary>Opens the file, or creates it empty.</summary>
    public static LogFile Open(string path, Action<SafeFileHandle> flush)
    {
        if (Directory.Exists(path))
            throw new IOException("it is a directory; name a file");

        string target = FollowLinks(path);
        SafeFileHandle? directory = Disk.OpenDirectory(System.IO.Path.GetDirectoryName(target)!);
        FileStream? stream = null;
        try
        {
            // Shared for writing, because a reader on Windows can't flush otherwise.
            stream = new FileStream(target, FileMode.OpenOrCreate, FileAccess.ReadWrite, FileShare.ReadWrite | FileShare.Delete, bufferSize: 0);
            return stream.CanSeek ? new LogFile(stream, directory, flush) : throw new IOException("it is not a regular file");
        }
        catch
        {
            stream?.Dispose();
            directory?.Dispose();
            throw;
        }
    }

    /// <summary>The full path of the file itself. Rotation renames that, and leaves a symbolic link to it in place.</summary>
    public static string FollowLinks(string path)
    {
        var named = new FileInfo(path);
        return (named.LinkTarget is null ? named : named.ResolveLinkTarget(returnFinalTarget: true)!).FullName;
    }

    /// <summary>The size of the file that a path names, or null if there is none. It takes no descriptor.</summary>
    public static long? LengthAt(string path)
    {
        try
        {
            return new FileInfo(FollowLinks(path)).Length;
        }
        catch (Exception error) when (error is FileNotFoundException or DirectoryNotFoundException)
        {
            return null;
        }
    }

    /// <inheritdoc cref="WriterLock.Mark"/>
    public void Lock() => WriterLock.Mark(_stream);

    /// <summary>
    /// Whether the path seems to name this file. Just after a commit the answer is sure, since a copy doesn't grow
    /// with its original. Before a commit, a copy is mistaken for this file.
    /// </summary>
    public bool IsAt(string path) => LengthAt(path) == ActualLength;

    /// <summary>The same test as <see cref="IsAt"/>, for a file that is open.</summary>
    public bool LooksLike(LogFile original) => HasHeaderOf(original) && ActualLength == original.ActualLength;

    public bool HasHeaderOf(LogFile original) => LogHeader.Of(_stream) == original.Header;

    /// <summary>Whether every byte here is also in the original, at the same offset.</summary>
    public bool IsStartOf(LogFile original)
    {
        byte[] ours = new byte[WriteChunkBytes], theirs = new byte[WriteChunkBytes];
        int count;
        for (long at = 0; (count = RandomAccess.Read(_handle, ours, at)) > 0; at += count)
        {
            int theirCount = RandomAccess.Read(original._handle, theirs.AsSpan(0, count), at);
            if (!ours.AsSpan(0, count).SequenceEqual(theirs.AsSpan(0, theirCount)))
                return false;
        }

        return true;
    }

    /// <summary>Takes over from a file that this one <see cref="IsStartOf"/>, by copying the rest of it.</summary>
    public void CatchUpWith(LogFile original)
    {
        _stream.Position = original._stream.Position = ActualLength;
        original._stream.CopyTo(_stream, WriteChunkBytes);
        Header = original.Header;
        Length = original.Length;
        FlushWithName();
    }

    /// <inheritdoc cref="LogFindings.Of"/>
    public LogFindings Check(CancellationToken cancellation)
    {
        bool wasCutWhileBegun = ActualLength == LogHeader.Size && WasEmptied;
        return wasCutWhileBegun ? new LogFindings { TornBytes = LogHeader.Size } : LogFindings.Of(_stream, cancellation);
    }

    /// <summary>Puts the bytes from an offset on in a new file in the same folder, and returns once that is on the disk.</summary>
    public void CopyTail(long offset, string path)
    {
        var options = new FileStreamOptions { Mode = FileMode.CreateNew, Access = FileAccess.Write, BufferSize = 0 };
        if (!OperatingSystem.IsWindows())
            options.UnixCreateMode = File.GetUnixFileMode(_handle);

        using var copy = new FileStream(path, options);
        try
        {
            _stream.Position = offset;
            _stream.CopyTo(copy, WriteChunkBytes);
            _flush(copy.SafeFileHandle);
            Disk.FlushDirectory(_directory);
        }
        catch (IOException)
        {
            copy.Dispose();
            File.Delete(path);
            throw;
        }
    }

    /// <summary>Makes a checked file ready for commits: begins it, or cuts off its torn tail.</summary>
    public void Start(LogFindings found, long previousFileId)
    {
        Header = found.Header ?? LogHeader.After(previousFileId);
        Length = found.ValidBytes;
        CutTo(Length);

        // Without this flush, a second power cut could keep the next write but lose the truncation, and that would look like damage.
        if (found.TornBytes > 0)
            _flush(_handle);

        if (found.Header is null)
        {
            RandomAccess.Write(_handle, Header.ToBytes(), 0);
            Length = LogHeader.Size;
        }
        else if (found.OpenCommitBytes > 0)
        {
            // The commit is completed and not cut off, because its records may have been acknowledged before its end was damaged.
            Span<byte> end = stackalloc byte[LogRecord.HeaderSize];
            LogRecord.WriteCommitEnd(end, DateTime.UtcNow, found.OpenCommitBytes);
            Write(end);
            Length += end.Length;
        }

        FlushWithName();
    }

    /// <summary>
    /// Fills in the records' checksums, appends them, and returns once they are on the disk. Returns false if another program has changed
    /// the file in place, as logrotate's copytruncate does. It must then be started again.
    /// </summary>
    public bool TryCommit(Span<byte> records)
    {
        if (!IsUntouched(Length))
            return false;

        try
        {
            Write(records);
            _flush(_handle);
        }
        catch
        {
            DropUnflushed();
            throw;
        }

        // A truncation during the write leaves the records behind a hole.
        if (!IsUntouched(Length + records.Length))
            return false;

        DropOldSlices(Length, Length + records.Length);
        Length += records.Length;
        return true;
    }

    public void Dispose()
    {
        _stream.Dispose();
        _directory?.Dispose();
    }

    private bool IsUntouched(long expectedLength) => LogHeader.Of(_stream) == Header && ActualLength == expectedLength;

    private void FlushWithName()
    {
        _flush(_handle);
        Disk.FlushDirectory(_directory);
    }

    private void Write(Span<byte> records)
    {
        for (int written = 0, checksummed = 0; written < records.Length; written = checksummed)
        {
            while (checksummed < records.Length && checksummed - written < WriteChunkBytes)
            {
                checksummed += LogRecord.WriteChecksums(records[checksummed..], Header.FileId);
            }

            RandomAccess.Write(_handle, records[written..checksummed], Length + written);
            if (checksummed < records.Length)
            {
                Disk.StartWriteOut(_handle, Length + written, checksummed - written);
            }
        }
    }

    // Left alone, the log would take ever more of the page cache, and new pages cost far more than ones just freed.
    // The newest whole slice is kept in the cache, for a reader that is following the log.
    private void DropOldSlices(long oldLength, long newLength)
    {
        for (long slice = Math.Max(0, (oldLength / CacheSliceBytes) - 1); slice < (newLength / CacheSliceBytes) - 1; slice++)
        {
            Disk.DropFromCache(_handle, slice * CacheSliceBytes, CacheSliceBytes);
        }
    }

    // After a failed flush the kernel may go on showing bytes that never reached the disk. Left in place, they
    // would pass the next recovery, and become damage beneath later commits at the next reboot.
    private void DropUnflushed()
    {
        try
        {
            if (LogHeader.Of(_stream) == Header)
            {
                CutTo(Length);
            }
        }
        catch (Exception error) when (Disk.IsFileSystemError(error))
        {
            // The failure that brought us here is the one to report.
        }
    }

    private void CutTo(long length)
    {
        if (ActualLength > length)
        {
            RandomAccess.SetLength(_handle, length);
        }
    }
}
