namespace TcpKv.Storage.Log;

/// <summary>Reads a log by its path, and can go on from its end: into later commits, and into the files after a rotation.</summary>
internal sealed class LogCursor : IDisposable
{
    private readonly string _path;
    private FileStream _file;
    private bool _isFileComplete;

    /// <exception cref="InvalidDataException">The file is not a log that this version can read.</exception>
    public LogCursor(string path)
    {
        _path = path;
        (_file, Reader) = Open(path);
    }

    /// <summary>The reader of the current file.</summary>
    public LogReader Reader { get; private set; }

    /// <summary>The name that the current file was opened by.</summary>
    public string FileName => _file.Name;

    /// <summary>False for a pipe, whose end is final.</summary>
    public bool CanFollow => _file.CanSeek;

    /// <summary>Call it at the tail. The next read then sees what has been written since.</summary>
    public CursorStep Advance()
    {
        // A header that has changed means that the file was emptied, and that offsets in it mean nothing any more.
        if (_isFileComplete || Reader.Header is null || LogHeader.Of(_file) != Reader.Header)
            return MoveToNextFile();

        // The server begins a new file only after its last write to the old one, which is then read once more.
        _isFileComplete = LogHeader.At(_path) is { } newest && newest != Reader.Header;
        Reader.MoveTo(Math.Min(Reader.Offset, _file.Length));
        return _isFileComplete ? CursorStep.Moved : CursorStep.Waiting;
    }

    public void Dispose() => _file.Dispose();

    private static (FileStream, LogReader) Open(string path)
    {
        FileStream file = LogReader.OpenFile(path);
        try
        {
            return (file, new LogReader(file));
        }
        catch
        {
            file.Dispose();
            throw;
        }
    }

    private CursorStep MoveToNextFile()
    {
        if (LogHeader.At(_path) is null)
            return CursorStep.Waiting;

        // A slow reader may be several rotations behind. Each header names the file before it.
        long? finishedId = Reader.Header?.FileId;
        string next = RotatedFiles().FirstOrDefault(name => finishedId is not null && LogHeader.At(name)?.PreviousFileId == finishedId) ?? _path;
        FileStream file;
        LogReader reader;
        try
        {
            (file, reader) = Open(next);
        }
        catch (FileNotFoundException)
        {
            return CursorStep.Waiting;
        }

        // Renamed between the search and the opening: search again.
        bool follows = finishedId is null || reader.Header?.PreviousFileId == finishedId;
        if (!follows && (reader.Header is null || RotatedFiles().Any(name => LogHeader.At(name)?.PreviousFileId == finishedId)))
        {
            file.Dispose();
            return CursorStep.Waiting;
        }

        bool wasReadToItsEnd = _isFileComplete || finishedId is null;
        _file.Dispose();
        (_file, Reader, _isFileComplete) = (file, reader, false);
        return follows && wasReadToItsEnd ? CursorStep.Moved : CursorStep.MovedPastGap;
    }

    // logrotate's `extension` puts its number before the extension, so only the stem is sure to be shared.
    private IEnumerable<string> RotatedFiles()
    {
        string target = LogFile.FollowLinks(_path);
        return new DirectoryInfo(Path.GetDirectoryName(target)!)
            .EnumerateFiles(Path.GetFileNameWithoutExtension(target) + "*")
            .Where(file => file is { Exists: true, Length: >= LogHeader.Size })
            .Select(file => file.FullName);
    }
}

/// <summary>What <see cref="LogCursor.Advance"/> did.</summary>
internal enum CursorStep
{
    /// <summary>Nothing new is known: read again after a pause.</summary>
    Waiting,

    /// <summary>There may be more to read at once.</summary>
    Moved,

    /// <summary>It went on to another file, but the last was emptied or one in between has gone, so messages may have been passed over.</summary>
    MovedPastGap,
}
