namespace TcpKv.Storage.Log;

/// <summary>
/// Reads one file of a log that may be growing, but only as far as its commits are whole and flushed. A second reader runs
/// ahead to find their ends, so that no commit has to be held in memory.
/// </summary>
internal sealed class CommittedFile : IDisposable
{
    // The look-ahead is short, so that the bytes are still cached when they are read the second time.
    private const int LookAheadBytes = 1 << 20;

    private readonly FileStream _stream;
    private readonly LogReader _lookAhead;
    private readonly RetryThrottle _lookAheadThrottle = new();
    private long _committedEnd = LogHeader.Size;
    private long _flushedEnd;
    private long _searchedLength;
    private LogPosition _lastRecord;

    private CommittedFile(FileStream stream, LogFileInfo info)
    {
        _stream = stream;
        _lookAhead = new LogReader(stream);
        Reader = new LogReader(stream);
        Info = info;
    }

    /// <summary>The file as it was when opened.</summary>
    public LogFileInfo Info { get; }

    /// <summary>The reader, whose properties describe the part last read.</summary>
    public LogReader Reader { get; }

    public long Length => _stream.Length;

    /// <summary>The bytes after the last part that <see cref="Read"/> may give.</summary>
    public long UncommittedBytes => Length - _committedEnd;

    /// <summary>Set once a later file has begun. Nothing will then end this one's last commit, so its valid records count.</summary>
    public bool IsFinal { get; set; }

    /// <summary>False once another program has emptied, shortened or rewritten what has been read.</summary>
    public bool IsIntact => LogHeader.Of(_stream) == Info.Header && Length >= _committedEnd && HasLastRecord();

    /// <summary>The position before the first message of the record last read.</summary>
    public LogPosition RecordPosition => _lastRecord;

    /// <summary>Null if the name no longer leads to that file.</summary>
    public static CommittedFile? TryOpen(LogFileInfo listed)
    {
        FileStream? stream = LogFileInfo.OpenIfThere(listed.Path);
        try
        {
            if (stream is null || LogFileInfo.Of(stream) is not { } info || info.Header != listed.Header)
                return null;

            var file = new CommittedFile(stream, info);
            stream = null;
            return file;
        }
        finally
        {
            stream?.Dispose();
        }
    }

    /// <summary>Reads the record that a position is in. If the file doesn't hold that record, the reader is left at the file's start.</summary>
    public bool TrySeek(LogPosition position)
    {
        if (position.Offset >= Length)
            return false;

        Reader.MoveTo(position.Offset);
        if (Reader.Read() != LogPart.Record || Reader.Record.Fingerprint != position.Fingerprint)
        {
            Reader.MoveTo(LogHeader.Size);
            return false;
        }

        _committedEnd = Reader.End;
        _lastRecord = position;
        return true;
    }

    /// <summary>Reads the next part. It returns <see cref="LogPart.Tail"/> at the end of the whole commits, and once the file is not intact.</summary>
    public LogPart Read()
    {
        if (Reader.End >= _committedEnd && !TryFindCommits())
            return LogPart.Tail;

        LogPart part = Reader.Read();
        if (part == LogPart.Record)
        {
            _lastRecord = new LogPosition(Info.Id, Reader.Offset, Reader.Record.Fingerprint, 0);
        }
        else if (part == LogPart.Tail || !IsIntact)
        {
            Reader.MoveTo(Reader.Offset);
            return LogPart.Tail;
        }

        return part;
    }

    public void Dispose() => _stream.Dispose();

    private bool HasLastRecord()
    {
        Span<byte> header = stackalloc byte[LogRecord.HeaderSize];
        return _lastRecord.Offset == 0
            || (RandomAccess.Read(_stream.SafeFileHandle, header, _lastRecord.Offset) == header.Length
                && new LogRecord(header).Fingerprint == _lastRecord.Fingerprint);
    }

    private bool TryFindCommits()
    {
        // A crash can leave megabytes of an unfinished commit, which every poll would otherwise read again.
        long length = Length;
        if ((length == _searchedLength && !IsFinal && !_lookAheadThrottle.MayTry) || !IsIntact)
            return false;

        long start = Reader.End;
        long end = FindCommittedEnd(start);
        if (end == start)
        {
            // A restart cuts the tail off and writes other bytes in its place, which that flush didn't cover.
            _flushedEnd = Math.Min(_flushedEnd, start);
            _searchedLength = length;
            _lookAheadThrottle.NoteFailure();
            return false;
        }

        if (end > _flushedEnd)
        {
            long lengthBeforeFlush = Length;
            Disk.FlushForReader(_stream.SafeFileHandle);
            _flushedEnd = lengthBeforeFlush;
        }

        _lookAheadThrottle.NoteSuccess();
        _committedEnd = end;
        Reader.MoveTo(start);
        return true;
    }

    private long FindCommittedEnd(long start)
    {
        long end = start;
        _lookAhead.MoveTo(start);
        for (LogPart part; end - start < LookAheadBytes && (part = _lookAhead.Read()) != LogPart.Tail;)
        {
            // The server will cut this off when it starts, so a position in it would be lost.
            if (part == LogPart.Damage && !IsFinal && TornCommit.StartsAt(_stream, _lookAhead.Offset))
                break;
            if (IsFinal || part == LogPart.Damage || _lookAhead.Record.EndsCommit)
                end = _lookAhead.End;
        }

        return end;
    }
}
