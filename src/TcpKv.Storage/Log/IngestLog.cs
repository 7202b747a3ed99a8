using System.Diagnostics;
using Microsoft.Extensions.Logging;
using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>Where the log is and how it is written.</summary>
/// <param name="Path">The file that is being written. Rotated files get names beside it.</param>
/// <param name="RotateBytes">The size at which a new file is begun; 0 for never.</param>
/// <param name="KeepBytes">The most that files rotated by size may take together; 0 for no limit.</param>
internal sealed record IngestLogOptions(string Path, long RotateBytes = 0, long KeepBytes = 0)
{
    /// <summary>The most that one commit holds. The log's memory is two of these.</summary>
    public int BatchBytes { get; init; } = 8 << 20;

    public Action<SafeFileHandle> Flush { get; init; } = Disk.Flush;

    /// <summary>Told the size and the duration of each commit, on the log's thread.</summary>
    public Action<int, TimeSpan>? Committed { get; init; }
}

/// <summary>The log's thread: it commits what <see cref="Queue"/> has gathered, and rotates between commits.</summary>
internal sealed class IngestLog : IDisposable
{
    private static readonly TimeSpan IdleCheckInterval = TimeSpan.FromSeconds(1);
    private static readonly TimeSpan StopTimeout = TimeSpan.FromSeconds(1);

    private readonly IngestLogOptions _options;
    private readonly ILogger _logger;
    private readonly ManualResetEventSlim _hasWork = new(initialState: false, spinCount: 0);
    private readonly LogWriter _writer;
    private readonly Thread _thread;
    private bool _isCheckAsked;
    private volatile bool _isStopping;
    private volatile string? _failure;

    /// <summary>Opens the log, recovers it and starts the thread.</summary>
    /// <inheritdoc cref="LogWriter(IngestLogOptions, ILogger, CancellationToken)" path="/exception"/>
    public IngestLog(IngestLogOptions options, ILogger logger, CancellationToken cancellation)
    {
        _options = options;
        _logger = logger;
        _writer = new LogWriter(options, logger, cancellation);

        // A file ends with the commit that fills it, so a small file needs small commits.
        long batchBytes = options.RotateBytes > 0 ? Math.Min(options.BatchBytes, options.RotateBytes / 4) : options.BatchBytes;
        Queue = new CommitQueue((int)batchBytes, _hasWork.Set);
        _thread = new Thread(Run) { IsBackground = true, Name = "Ingest log" };
        _thread.Start();
    }

    public CommitQueue Queue { get; }

    /// <summary>Why the log takes no more messages, or null while it works.</summary>
    public string? Failure => _failure;

    /// <summary>Checks now, and not only before the next commit, whether the file has been renamed.</summary>
    public void CheckForRename()
    {
        Volatile.Write(ref _isCheckAsked, true);
        _hasWork.Set();
    }

    /// <summary>Commits what is queued and closes the file. A disk that hangs doesn't keep the process from ending.</summary>
    public void Dispose()
    {
        _isStopping = true;
        _hasWork.Set();
        if (_thread.Join(StopTimeout))
            _writer.Dispose();
    }

    private void Run()
    {
        try
        {
            CommitUntilStopped();
            _writer.RepairIfReplaced();
        }
        catch (Exception error)
        {
            // No retry: after a failed flush the kernel may have dropped the bytes, and would report the next as a success.
            _failure = $"{_options.Path} can't be written: {error.Message}";
            _logger.Failed(_failure);
            Queue.Fail();
        }
    }

    private void CommitUntilStopped()
    {
        while (true)
        {
            _hasWork.Reset();
            bool isStopping = _isStopping;
            if (Interlocked.Exchange(ref _isCheckAsked, false))
                _writer.FollowPath();

            if (Queue.TakeBatch() is { } batch)
                Commit(batch);
            else if (isStopping)
                return;
            else if (!_hasWork.Wait(IdleCheckInterval))
                _writer.RepairIfReplaced();
        }
    }

    private void Commit(CommitBatch batch)
    {
        long startedAt = Stopwatch.GetTimestamp();
        Span<byte> records = batch.Finish(DateTime.UtcNow);
        _writer.Commit(records);
        _options.Committed?.Invoke(records.Length, Stopwatch.GetElapsedTime(startedAt));
        Queue.CompleteBatch();
        _writer.RotateIfFull();
    }
}
