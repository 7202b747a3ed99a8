using System.Text.RegularExpressions;

namespace TcpKv.Storage.Log;

/// <summary>
/// The files of one log, oldest first, as its folder held them at one moment. Each header names the file before it.
/// Where that link is missing, the time of the first record decides.
/// </summary>
internal sealed partial class LogChain
{
    private readonly List<LogFileInfo> _files = [];
    private readonly List<string> _invalidPaths = [];
    private readonly Dictionary<long, int> _indexes = [];
    private readonly string _path;

    private LogChain(string path) => _path = path;

    /// <summary>The current file, if it has begun, comes last.</summary>
    public IReadOnlyList<LogFileInfo> Files => _files;

    /// <summary>The file at the log's own path. Null if there is none, or it has not begun.</summary>
    public LogFileInfo? Current { get; private set; }

    /// <summary>Files that are named like rotated ones, but have no header that this version can read.</summary>
    public IReadOnlyList<string> InvalidPaths => _invalidPaths;

    /// <summary>Whether a rotated file says that it came after the current one.</summary>
    public bool IsCurrentOutdated => _files.Any(file => file.PreviousId == Current?.Id && IsNamedAsRotated(file.Path));

    /// <param name="path">The log's own path.</param>
    /// <param name="knownId">A file that belongs to the log whatever it is called.</param>
    /// <param name="skipsUnreadable">Whether to pass over a file of the log that can't be opened, and not throw.</param>
    public static LogChain Read(string path, long knownId = 0, bool skipsUnreadable = false)
    {
        var chain = new LogChain(LogFile.FollowLinks(path));
        chain.Order(chain.SelectMembers(chain.ReadCandidates(skipsUnreadable), knownId));
        return chain;
    }

    public LogFileInfo? Find(long id) => _indexes.TryGetValue(id, out int index) ? _files[index] : null;

    /// <summary>The file to read after the given one, which may be gone. Null if there is none yet.</summary>
    /// <param name="id">The file that has been read.</param>
    /// <param name="begunAt">When that was begun, if known: older files are then not taken for its successors.</param>
    public LogFileInfo? After(long id, DateTime begunAt) => _indexes.TryGetValue(id, out int index)
        ? _files.ElementAtOrDefault(index + 1)
        : _files.Find(file => file.PreviousId == id) ?? _files.Find(file => file.BegunAt > begunAt || file == Current);

    // Ours end in a time, and logrotate's in a number or a date.
    [GeneratedRegex(@"^[._-][0-9][0-9TZ._-]*$")]
    private static partial Regex RotatedSuffix { get; }

    private bool IsNamedAsRotated(string path) =>
        path.StartsWith(_path, StringComparison.Ordinal) && RotatedSuffix.IsMatch(path.AsSpan(_path.Length));

    private List<LogFileInfo> ReadCandidates(bool skipsUnreadable)
    {
        // The current file is read first: one that is rotated meanwhile is then seen twice, and not missed.
        Current = skipsUnreadable ? LogFileInfo.ReadOrNull(_path) : LogFileInfo.Read(_path);
        List<LogFileInfo> candidates = Current is null ? [] : [Current];

        // logrotate's `extension` puts its number before the extension, so only the stem is sure to be shared.
        string stem = Path.GetFileNameWithoutExtension(_path);
        foreach (string path in Directory.GetFiles(Path.GetDirectoryName(_path)!))
        {
            if (path == _path || !Path.GetFileName(path).StartsWith(stem, StringComparison.Ordinal))
                continue;

            bool mustBeRead = IsNamedAsRotated(path) && !skipsUnreadable;
            if ((mustBeRead ? LogFileInfo.Read(path) : LogFileInfo.ReadOrNull(path)) is { } file)
                candidates.Add(file);
            else if (mustBeRead && LogFile.LengthAt(path) >= LogHeader.Size)
                _invalidPaths.Add(path);
        }

        // If the current file was rotated during the listing, our first reading of it is stale, and must not be put after its successors.
        if (Current is not null && LogFileInfo.ReadOrNull(_path)?.Id != Current.Id)
        {
            candidates.Remove(Current);
            Current = null;
        }

        return candidates;
    }

    /// <summary>A similar name may be another server's log, so such a file belongs only if a link leads to it.</summary>
    private Dictionary<long, LogFileInfo> SelectMembers(List<LogFileInfo> candidates, long knownId)
    {
        var byId = candidates
            .OrderByDescending(file => (file == Current, IsNamedAsRotated(file.Path), file.Length))
            .DistinctBy(file => file.Id)
            .ToDictionary(file => file.Id);
        ILookup<long, long> successors = byId.Values.ToLookup(file => file.PreviousId, file => file.Id);
        var reached = new Stack<long>(
            byId.Values.Where(file => file == Current || file.Id == knownId || IsNamedAsRotated(file.Path)).Select(file => file.Id));
        var members = new Dictionary<long, LogFileInfo>();
        while (reached.TryPop(out long id))
        {
            if (!byId.TryGetValue(id, out LogFileInfo? file) || !members.TryAdd(id, file))
                continue;

            reached.Push(file.PreviousId);
            foreach (long successor in successors[id])
                reached.Push(successor);
        }

        return members;
    }

    private void Order(Dictionary<long, LogFileInfo> unordered)
    {
        if (Current is not null)
            unordered.Remove(Current.Id);

        foreach (LogFileInfo file in unordered.Values.OrderBy(file => file.BegunAt).ToList())
        {
            // Links outrank the clock, which may have been set back.
            var ancestry = new Stack<LogFileInfo>();
            for (long id = file.Id; unordered.Remove(id, out LogFileInfo? ancestor); id = ancestor.PreviousId)
                ancestry.Push(ancestor);

            _files.AddRange(ancestry);
        }

        if (Current is not null)
            _files.Add(Current);

        foreach ((int index, LogFileInfo file) in _files.Index())
            _indexes.Add(file.Id, index);
    }
}
