namespace TcpKv.Storage.Log;

/// <summary>The committed records of a whole log, from a position on, while its files are rotated, replaced and deleted.</summary>
/// <param name="path">The log's own path.</param>
/// <param name="skipsRotated">Whether a reader with no position starts at the current file, and not the oldest.</param>
/// <param name="onGap">Told before the position moves past anything that can't be given.</param>
internal sealed class LogFollower(string path, bool skipsRotated, Action<LogGap> onGap) : IRecordSource
{
    private const int MaxListings = 20;

    private LogChain? _chain;
    private CommittedFile? _file;
    private CommittedFile? _next;
    private bool _mayLackFiles;
    private bool _isResuming;

    public bool TryRead(ref LogPosition position, out LogRecord record)
    {
        record = default;
        if (_file is null && !TryLocate(ref position))
            return false;

        while (!_isResuming)
        {
            LogPart part = _file!.Read();
            if (part == LogPart.Record)
            {
                position = _file.RecordPosition;
                break;
            }

            if (part == LogPart.Damage)
                onGap(LogGap.Damage(_file.Info.Path, _file.Reader.Offset, _file.Reader.Length));
            else if (!TryAdvance(ref position))
                return false;
        }

        _isResuming = false;
        record = _file!.Reader.Record;
        return true;
    }

    public void Dispose()
    {
        _file?.Dispose();
        _next?.Dispose();
    }

    /// <summary>Opens the file that holds the position, or the best one to go on from.</summary>
    private bool TryLocate(ref LogPosition position)
    {
        long id = position.FileId;
        LogFileInfo? changed = _file?.Info;
        CommittedFile? file = Search(id, chain => (id, changed) switch
        {
            (0, _) => skipsRotated ? chain.Current : chain.Files.ElementAtOrDefault(0),
            (_, null) => chain.Find(id) ?? chain.After(id, DateTime.MinValue),
            _ => chain.Find(id) ?? chain.After(id, changed.BegunAt),
        });
        if (file is null)
            return false;

        Replace(file);
        if (id == 0 && !skipsRotated)
        {
            // A later file that is invalid shows as a broken link. No link leads to the oldest files, so they are reported here.
            foreach (string invalid in _chain!.InvalidPaths)
                onGap(LogGap.InvalidFile(invalid));
        }

        if (file.Info.Id == id)
        {
            if (changed is not null && LogFileInfo.ReadOrNull(changed.Path)?.Id != id)
                onGap(LogGap.Emptied(changed.Path));

            Resume(ref position);
            return true;
        }

        if (id != 0)
            onGap(LogGap.PositionFileGone(file.Info.Path));

        position = LogPosition.StartOf(file.Info.Id);
        return true;
    }

    private void Resume(ref LogPosition position)
    {
        if (position.Offset == 0)
            return;

        _isResuming = _file!.TrySeek(position);
        if (!_isResuming)
        {
            onGap(LogGap.PositionNotFound(_file.Info.Path, position.Offset, _file.Length));
            position = LogPosition.StartOf(_file.Info.Id);
        }
    }

    /// <summary>At the tail of a file: returns whether there may be more to read at once.</summary>
    private bool TryAdvance(ref LogPosition position)
    {
        CommittedFile file = _file!;
        if (!file.IsIntact)
            return TryLocate(ref position);

        if (_next is { } next)
        {
            MoveOn(file, next, ref position);
            return true;
        }

        LogFileInfo info = file.Info;
        if (LogFileInfo.Read(path) is { } current && current.Id == info.Id)
            return TryMoveToLongerCopy(current, ref position);

        _next = OpenListedSuccessor(info) ?? Search(info.Id, chain => chain.After(info.Id, info.BegunAt));
        if (_next is null)
            return false;

        // With no link at all, the server began afresh, which loses nothing as long as nothing has been deleted.
        LogFileInfo? listed = _chain!.Find(info.Id);
        _mayLackFiles = _next.Info.PreviousId != info.Id && (_next.Info.PreviousId != 0 || listed is null);

        // The server begins a file only after its last write to the one before, which is now read once more.
        file.IsFinal = true;
        if (listed is not null && LogFileInfo.ReadOrNull(listed.Path) is { } named && named.Id == info.Id)
            TryMoveToLongerCopy(named, ref position);

        return true;
    }

    private void MoveOn(CommittedFile file, CommittedFile next, ref LogPosition position)
    {
        if (file.UncommittedBytes > 0)
            onGap(LogGap.TornTail(file.Info.Path, file.Reader.End, file.UncommittedBytes));
        if (_mayLackFiles)
            onGap(LogGap.FileGone(next.Info.Path));

        _next = null;
        Replace(next);
        position = LogPosition.StartOf(next.Info.Id);
    }

    // The server goes on in a copy that has replaced its file, and the original stops growing.
    private bool TryMoveToLongerCopy(LogFileInfo named, ref LogPosition position)
    {
        if (named.Length <= _file!.Length || CommittedFile.TryOpen(named) is not { } copy)
            return false;

        Replace(copy);
        Resume(ref position);
        return true;
    }

    // Saves a reader that is thousands of files behind from listing them all at each step.
    private CommittedFile? OpenListedSuccessor(LogFileInfo info) =>
        _chain?.Find(info.Id) is not null && _chain.After(info.Id, info.BegunAt) is { } next && next.PreviousId == info.Id
            ? CommittedFile.TryOpen(next)
            : null;

    /// <summary>
    /// Opens the file that is chosen from the folder. A listing can miss a file that is being renamed, so a choice that
    /// no link confirms must be made twice running.
    /// </summary>
    private CommittedFile? Search(long id, Func<LogChain, LogFileInfo?> choose)
    {
        long? lastChoice = null;
        for (int listing = 0; listing < MaxListings; listing++)
        {
            _chain = LogChain.Read(path, id);
            LogFileInfo? choice = choose(_chain);
            bool isSure = (choice?.Id ?? 0) == lastChoice || (id != 0 && (choice?.Id == id || choice?.PreviousId == id));
            if (isSure && choice is null)
                return null;
            if (isSure && CommittedFile.TryOpen(choice!) is { } file)
                return file;

            lastChoice = choice?.Id ?? 0;
        }

        return null;
    }

    private void Replace(CommittedFile file)
    {
        if (_next is not null && file.Info.Id != _file!.Info.Id)
        {
            _next.Dispose();
            _next = null;
        }

        _file?.Dispose();
        _file = file;
        _file.IsFinal = _next is not null;
    }
}
