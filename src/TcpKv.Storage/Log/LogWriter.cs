using System.Diagnostics;
using Microsoft.Extensions.Logging;
using Microsoft.Win32.SafeHandles;

namespace TcpKv.Storage.Log;

/// <summary>
/// Commits to whichever file is the log now, while other programs rename, replace and empty it, and rotates by size.
/// Used by one thread at a time. After an exception it must not be used again.
/// </summary>
/// <remarks>
/// Readers rely on one rule: once a file has begun, the file before it is never written again. So a failure to open
/// the next file leaves the old one in use, but a failure to start it is final.
/// </remarks>
internal sealed class LogWriter : IDisposable
{
    private const int MaxRestartsPerCommit = 10;

    private static readonly TimeSpan CreateGrace = TimeSpan.FromMilliseconds(50);
    private static readonly TimeSpan WaitStep = TimeSpan.FromMilliseconds(100);

    /// <summary>How long commits wait when the file has lost its name and the path can't be opened.</summary>
    private static readonly TimeSpan PathTimeout = TimeSpan.FromSeconds(30);

    private readonly IngestLogOptions _options;
    private readonly ILogger _logger;
    private readonly RotatedFiles _rotated;
    private readonly SafeFileHandle? _lock;
    private readonly RetryThrottle _following = new();
    private readonly RetryThrottle _rotating = new();
    private LogFile _file;
    private bool _hasDisplaced;

    /// <summary>Locks the log, and creates or recovers it.</summary>
    /// <exception cref="InvalidDataException">The file is foreign, newer or damaged. It is left as it was.</exception>
    /// <exception cref="IOException">It can't be written, or another server holds it.</exception>
    public LogWriter(IngestLogOptions options, ILogger logger, CancellationToken cancellation)
    {
        _options = options;
        _logger = logger;
        _rotated = new RotatedFiles(options.KeepBytes, logger);
        _lock = WriterLock.Take(Path);
        try
        {
            // After a crash in mid-rotation there is no current file, and the new one must name the last rotated.
            long previousFileId = FindNewestRotatedFile();
            _file = LogFile.Open(Path, options.Flush);
            _file.Lock();
            Start(_file.Check(cancellation), previousFileId);
            _rotated.DeleteExcess(_file.Path);
        }
        catch
        {
            Dispose();
            throw;
        }
    }

    private string Path => _options.Path;

    /// <summary>Returns once the records are on the disk, in a file that has a name.</summary>
    public void Commit(Span<byte> records)
    {
        FollowPath();
        for (int restarts = 0; !_file.TryCommit(records); restarts++)
        {
            if (restarts == MaxRestartsPerCommit)
                throw new IOException("another program keeps changing the file");

            RestartInPlace();
        }

        // A copy that has replaced the file can be told from it only now, since the file has grown and the copy hasn't.
        bool isDeleted = _file.IsDeleted == true;
        if (HasLeftPath())
            FollowPath();
        else if (isDeleted && IsMountOfDeletedFile())
            throw new IOException("it is a mount of a file that has been removed or replaced outside. Copy it now: it ends with the mount");
    }

    /// <summary>Moves to the file that the path names, if that is no longer ours.</summary>
    public void FollowPath()
    {
        for (long startedAt = Stopwatch.GetTimestamp(), tries = 0; HasLeftPath(); tries++)
        {
            bool canKeepFile = !_hasDisplaced && !(_file.IsDeleted ?? PathHasData());
            if (canKeepFile && !_following.MayTry)
                return;

            if (TryMoveToPath() is not { } cause)
                break;

            if (canKeepFile)
            {
                if (_following.NoteFailure())
                    _logger.CannotFollow(Path, cause);

                return;
            }

            // Our file has no name, and is lost when its handle closes. Nothing in it may be acknowledged until it has been copied to the path.
            if (Stopwatch.GetElapsedTime(startedAt) >= PathTimeout)
                throw new IOException($"it was removed or replaced, and can't be opened: {cause}");
            if (tries == 0)
                _logger.WaitingForPath(Path, cause);

            Thread.Sleep(WaitStep);
        }

        _following.NoteSuccess();
    }

    /// <summary>Call this when the log is idle or closing. If an older copy has replaced the file, that copy lacks messages that only our open file still has.</summary>
    public void RepairIfReplaced()
    {
        if (PathHasData())
            FollowPath();
    }

    public void RotateIfFull()
    {
        if (_options.RotateBytes == 0 || _file.Length < _options.RotateBytes || !_rotating.MayTry || HasLeftPath())
            return;

        (LogFile Next, string Rotated) rotation;
        try
        {
            rotation = RenameAndOpenNext();
        }
        catch (Exception error) when (Disk.IsFileSystemError(error))
        {
            if (_rotating.NoteFailure())
                _logger.CannotRotate(Path, error.Message);

            return;
        }

        long previousFileId = _file.Header.FileId;
        Replace(rotation.Next);
        Start(_file.Check(CancellationToken.None), previousFileId);
        _rotating.NoteSuccess();
        _logger.Rotated(rotation.Rotated);
        _rotated.DeleteExcess(_file.Path);
    }

    public void Dispose()
    {
        _file?.Dispose();
        _lock?.Dispose();
    }

    // Without overwrite, File.Move answers a refused rename by copying the file.
    private static void Rename(string from, string to) => File.Move(from, to, overwrite: true);

    // A path that can't be checked, for example for lack of descriptors, is no sign that another program has changed it.
    private static bool FalseOnError(Func<bool> check)
    {
        try
        {
            return check();
        }
        catch (Exception error) when (Disk.IsFileSystemError(error))
        {
            return false;
        }
    }

    private long FindNewestRotatedFile()
    {
        if (!Directory.Exists(System.IO.Path.GetDirectoryName(LogFile.FollowLinks(Path))))
            return 0;

        var chain = LogChain.Read(Path, skipsUnreadable: true);
        if (!chain.IsCurrentOutdated)
            return chain.Files.Count > 0 ? chain.Files[^1].Id : 0;

        // A restore has brought back a file that was rotated since. Readers who are past it would never return to it.
        Displace();
        return chain.Files[^2].Id;
    }

    private bool HasLeftPath() => FalseOnError(() => !_file.IsAt(Path));

    private bool PathHasData() => FalseOnError(() => LogFile.LengthAt(Path) > 0);

    // A complete copy at the path also leaves our file with no name, but that copy has a name itself.
    private bool IsMountOfDeletedFile() => FalseOnError(() =>
    {
        using FileStream named = LogReader.OpenFile(Path);
        return Disk.IsDeleted(named.SafeFileHandle) == true;
    });

    /// <summary>Returns null, or why the old file is still in use.</summary>
    private string? TryMoveToPath()
    {
        // logrotate's `create` makes the new file just after the rename, and moves aside one that it finds there.
        if (!File.Exists(Path))
            Thread.Sleep(CreateGrace);

        LogFile? next = null;
        LogFindings found;
        try
        {
            next = LogFile.Open(Path, _options.Flush);
            if (next.LooksLike(_file))
            {
                next.Dispose();
                return null;
            }

            next.Lock();
            if (_hasDisplaced || next.HasHeaderOf(_file) || (PathHasData() && _file.IsDeleted != false))
            {
                TakeOver(ref next);
                return null;
            }

            found = next.Check(CancellationToken.None);
        }
        catch (Exception error) when (Disk.IsFileSystemError(error) || error is InvalidDataException)
        {
            next?.Dispose();
            return error.Message;
        }

        long previousFileId = _file.Header.FileId;
        Replace(next);
        Start(found, previousFileId);
        _logger.Renamed(Path);
        return null;
    }

    /// <summary>Puts all that our file holds at the path: by completing the copy there, or in place of anything else.</summary>
    private void TakeOver(ref LogFile next)
    {
        if (!next.IsStartOf(_file))
        {
            Displace();
            _hasDisplaced = true;
            next.Dispose();
            next = LogFile.Open(Path, _options.Flush);
            next.Lock();
        }

        next.CatchUpWith(_file);
        _hasDisplaced = false;
        Replace(next);
        _logger.CaughtUp(Path);
    }

    private void Displace()
    {
        string target = LogFile.FollowLinks(Path);
        string aside = $"{target}.displaced-{RotatedFiles.Stamp(DateTime.UtcNow)}";
        Rename(target, aside);
        _logger.Displaced(Path, aside);
    }

    private (LogFile Next, string Rotated) RenameAndOpenNext()
    {
        string rotated = _rotated.NextName(_file.Path);
        Rename(_file.Path, rotated);
        LogFile? next = null;
        try
        {
            if (!_file.IsAt(rotated))
                throw new IOException("It was replaced at that very moment.");

            next = LogFile.Open(Path, _options.Flush);
            next.Lock();
            return (next, rotated);
        }
        catch (Exception error) when (Disk.IsFileSystemError(error))
        {
            next?.Dispose();
            if (!PathHasData())
                Rename(rotated, _file.Path);

            throw;
        }
    }

    private void RestartInPlace()
    {
        bool wasEmptied = _file.WasEmptied;
        if (wasEmptied)
            _logger.Emptied(Path);
        else
            _logger.Overwritten(Path);

        Start(wasEmptied ? default : _file.Check(CancellationToken.None), _file.Header.FileId);
    }

    private void Start(LogFindings found, long previousFileId)
    {
        string? aside = found.Tail == TailKind.Unfinished ? null : KeepTailAside(found);
        _file.Start(found, previousFileId);
        if (aside is not null)
            _logger.KeptTailAside(Path, found.TornBytes, found.ValidBytes, aside);
        else if (found.TornBytes > 0)
            _logger.CutTail(Path, found.TornBytes, found.ValidBytes);
    }

    // A disk that has lost or garbled the end of an acknowledged commit leaves the same picture as a power cut.
    private string? KeepTailAside(LogFindings found)
    {
        // No dot after the log's name, or a pattern for its rotated files would match.
        string aside = $"{_file.Path}-torn-{RotatedFiles.Stamp(DateTime.UtcNow)}";
        try
        {
            _file.CopyTail(found.ValidBytes, aside);
            return aside;
        }
        catch (Exception error) when (Disk.IsFileSystemError(error) && found.Tail == TailKind.Unreadable)
        {
            // A full disk must not stop the start for bytes that no reader can use.
            return null;
        }
    }

    private void Replace(LogFile next)
    {
        _file.Dispose();
        _file = next;
    }
}
