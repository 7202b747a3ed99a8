namespace TcpKv.Storage.Log;

/// <summary>What <see cref="LogReader.Read"/> has found.</summary>
internal enum LogPart
{
    /// <summary>A valid record.</summary>
    Record,

    /// <summary>Bytes that are no valid record, although more of the log follows them.</summary>
    Damage,

    /// <summary>The end. Any bytes in it are a write that was cut short, or is still under way.</summary>
    Tail,
}

/// <summary>Reads a log from start to end, holding one record at a time. It doesn't own the stream, and may share one that can seek.</summary>
internal sealed class LogReader
{
    private const int InitialBufferBytes = 256 * 1024;

    private readonly Stream _stream;
    private byte[] _buffer = new byte[InitialBufferBytes];
    private int _start;
    private int _end;
    private long _position;

    /// <exception cref="InvalidDataException">The stream is not a log that this version can read.</exception>
    public LogReader(Stream stream)
    {
        _stream = stream;
        Fill(LogHeader.Size);
        Header = LogHeader.Parse(Window);
        Skip(Header is null ? 0 : LogHeader.Size);
    }

    /// <summary>Null for a log that has not begun.</summary>
    public LogHeader? Header { get; }

    /// <summary>Where the part last read starts.</summary>
    public long Offset { get; private set; }

    /// <summary>The size of the part last read.</summary>
    public long Length => _position - Offset;

    /// <summary>Where the next part starts.</summary>
    public long End => _position;

    /// <summary>The record last read. It is valid until the next call.</summary>
    public LogRecord Record => new(_buffer.AsSpan(_start - (int)Length, (int)Length));

    private ReadOnlySpan<byte> Window => _buffer.AsSpan(_start, _end - _start);

    /// <summary>Opens a log without getting in the way of its server, or of a rotation.</summary>
    public static FileStream OpenFile(string path) =>
        new(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete, bufferSize: 0);

    public LogPart Read()
    {
        LogPart part = ReadOnce();
        if (part != LogPart.Damage || !_stream.CanSeek)
        {
            return part;
        }

        // A record that the server finished while we searched past it looks like damage. So we read it again: real damage will still be there.
        MoveTo(Offset);
        return ReadOnce();
    }

    /// <summary>Goes on from a record's offset, with fresh bytes from the stream.</summary>
    public void MoveTo(long offset)
    {
        _position = Offset = offset;
        _start = _end = 0;
    }

    private LogPart ReadOnce()
    {
        Offset = _position;
        if (Header is not { FileId: long fileId })
        {
            Skip(Window.Length);
            return LogPart.Tail;
        }

        Fill(LogRecord.HeaderSize);
        int size = LogRecord.SizeOf(Window, fileId);
        if (size > 0 && Fill(size) && new LogRecord(Window[..size]).HasValidBody)
        {
            Skip(size);
            return LogPart.Record;
        }

        if (Window.IsEmpty)
        {
            return LogPart.Tail;
        }

        // Logs joined with cat: the second one's records fail this file's checksums, but are no torn write.
        bool isAnotherLog = Window.StartsWith(LogHeader.Magic);
        return SkipToNextRecord(fileId) || isAnotherLog ? LogPart.Damage : LogPart.Tail;
    }

    // Searches byte by byte, because the length of the bad record may be the very thing that is wrong.
    private bool SkipToNextRecord(long fileId)
    {
        Skip(1);
        while (Fill(LogRecord.HeaderSize))
        {
            if (Window.StartsWith(LogRecord.Marker) && LogRecord.SizeOf(Window, fileId) > 0)
            {
                return true;
            }

            int next = Window[1..].IndexOf(LogRecord.Marker);
            Skip(next >= 0 ? next + 1 : Window.Length - LogRecord.Marker.Length);
        }

        Skip(Window.Length);
        return false;
    }

    private void Skip(int count)
    {
        _start += count;
        _position += count;
    }

    private bool Fill(int count)
    {
        while (_end - _start < count)
        {
            if (_end == _buffer.Length)
            {
                MakeRoom(count);
            }

            if (_stream.CanSeek)
            {
                _stream.Position = _position + Window.Length;
            }

            int read = _stream.Read(_buffer.AsSpan(_end));
            if (read == 0)
            {
                return false;
            }

            _end += read;
        }

        return true;
    }

    // Grows only as bytes really arrive, whatever length a header claims.
    private void MakeRoom(int count)
    {
        byte[] target = _start > 0 ? _buffer : new byte[Math.Min(count, 2L * _buffer.Length)];
        Window.CopyTo(target);
        (_buffer, _end, _start) = (target, _end - _start, 0);
    }
}
