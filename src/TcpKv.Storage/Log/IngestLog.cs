using System.Diagnostics;
using System.Globalization;
using Microsoft.Extensions.Logging;
using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>Where the log is and how it is written.</summary>
/// <param name="Path">The file that is being written. Rotated files get names beside it.</param>
/// <param name="RotateBytes">The size at which a new file is begun; 0 for never.</param>
internal sealed record IngestLogOptions(string Path, long RotateBytes = 0)
{
    /// <summary>The most that one commit holds. The log's memory is two of these.</summary>
    public int BatchBytes { get; init; } = 8 << 20;

    public Action<SafeFileHandle> Flush { get; init; } = Disk.Flush;

    /// <summary>Told the size and the duration of each commit, on the log's thread.</summary>
    public Action<int, TimeSpan>? Committed { get; init; }
}

/// <summary>The log's thread: it commits what <see cref="Queue"/> has gathered, and rotates between commits.</summary>
internal sealed partial class IngestLog : IDisposable
{
    private static readonly TimeSpan CreateGrace = TimeSpan.FromMilliseconds(50);
    private static readonly TimeSpan StopTimeout = TimeSpan.FromSeconds(1);

    private readonly IngestLogOptions _options;
    private readonly ILogger _logger;
    private readonly ManualResetEventSlim _hasWork = new(initialState: false, spinCount: 0);
    private readonly Thread _thread;
    private LogFile _file;
    private volatile bool _isStopping;
    private volatile string? _failure;

    /// <summary>Opens the log, recovers it and starts the thread.</summary>
    /// <inheritdoc cref="LogFile.Open" path="/exception"/>
    public IngestLog(IngestLogOptions options, ILogger logger)
    {
        (_options, _logger) = (options, logger);
        _file = OpenFile(previousFileId: 0);

        // A file ends with the commit that fills it, so a small file needs small commits.
        long batchBytes = options.RotateBytes > 0 ? Math.Min(options.BatchBytes, options.RotateBytes / 4) : options.BatchBytes;
        Queue = new CommitQueue((int)batchBytes, _hasWork.Set);
        _thread = new Thread(Run) { IsBackground = true, Name = "Ingest log" };
        _thread.Start();
    }

    public CommitQueue Queue { get; }

    /// <summary>Why the log takes no more messages, or null while it works.</summary>
    public string? Failure => _failure;

    /// <summary>Looks now, and not only before the next commit, whether the file has been renamed.</summary>
    public void CheckForRename() => _hasWork.Set();

    /// <summary>Commits what is queued and closes the file. A disk that hangs doesn't keep the process from ending.</summary>
    public void Dispose()
    {
        _isStopping = true;
        _hasWork.Set();
        _thread.Join(StopTimeout);
    }

    private void Run()
    {
        try
        {
            CommitUntilStopped();
            _file.Dispose();
        }
        catch (Exception error)
        {
            // No retry: after a failed flush the kernel may have dropped the bytes, and would report the next as a success.
            _failure = $"{_options.Path} can't be written: {error.Message}";
            LogFailed(_failure);
            Queue.Fail();
        }
    }

    private void CommitUntilStopped()
    {
        while (true)
        {
            _hasWork.Reset();
            bool isStopping = _isStopping;
            if (Queue.TakeBatch() is { } batch)
            {
                FollowRename();
                Commit(batch);
                RotateIfFull();
            }
            else if (isStopping)
            {
                return;
            }
            else
            {
                _hasWork.Wait();
                if (Queue.IsEmpty && !_isStopping)
                    FollowRename();
            }
        }
    }

    private void Commit(CommitBatch batch)
    {
        long startedAt = Stopwatch.GetTimestamp();
        LogHeader before = _file.Header;
        Span<byte> records = batch.Finish(DateTime.UtcNow);
        _file.Commit(records);
        _options.Committed?.Invoke(records.Length, Stopwatch.GetElapsedTime(startedAt));
        if (_file.Header != before)
            LogEmptied(_options.Path);

        Queue.CompleteBatch();
    }

    private void FollowRename()
    {
        if (!_file.HasLeft(_options.Path))
            return;

        // logrotate's `create` makes the new file just after the rename, and moves aside one that it finds there.
        if (!File.Exists(_options.Path))
            Thread.Sleep(CreateGrace);

        BeginNextFile();
        LogRenamed(_options.Path);
    }

    private void RotateIfFull()
    {
        if (_options.RotateBytes == 0 || _file.Length < _options.RotateBytes || _file.HasLeft(_options.Path))
            return;

        string rotated = string.Create(CultureInfo.InvariantCulture, $"{_file.Path}.{DateTime.UtcNow:yyyyMMdd'T'HHmmss.ffffff'Z'}");
        File.Move(_file.Path, rotated);
        BeginNextFile();
        LogRotated(rotated);
    }

    private void BeginNextFile()
    {
        _file.Dispose();
        _file = OpenFile(_file.Header.FileId);
    }

    private LogFile OpenFile(long previousFileId)
    {
        var file = LogFile.Open(_options.Path, previousFileId, _options.Flush);
        if (file.CutBytes > 0)
            LogCut(_options.Path, file.CutBytes, file.Length);

        return file;
    }

    [LoggerMessage(LogLevel.Warning, "Cut a torn tail of {Bytes} bytes off {Path}, at offset {Offset}: the end of an unfinished write")]
    private partial void LogCut(string path, long bytes, long offset);

    [LoggerMessage(LogLevel.Information, "Rotated the ingest log to {Path}")]
    private partial void LogRotated(string path);

    [LoggerMessage(LogLevel.Information, "{Path} was renamed or removed, so a new ingest log has begun there")]
    private partial void LogRenamed(string path);

    [LoggerMessage(LogLevel.Warning, "{Path} was emptied, so a new ingest log has begun in it. Rotate by renaming: copytruncate loses what is written during its copy")]
    private partial void LogEmptied(string path);

    [LoggerMessage(LogLevel.Error, "Ingest has stopped until the server is restarted. {Cause}")]
    private partial void LogFailed(string cause);
}
