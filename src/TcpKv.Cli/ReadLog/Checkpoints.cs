using System.Diagnostics;
using TcpKv.Storage;

namespace TcpKv.Cli.ReadLog;

/// <summary>Keeps a cursor behind the output's reader: a position is saved only once the lines before it have left the pipe.</summary>
internal sealed class Checkpoints(CursorFile cursor)
{
    /// <summary>A parent that reads only after the command has ended would otherwise wait for ever.</summary>
    public static readonly TimeSpan StallTimeout = TimeSpan.FromSeconds(15);

    private static readonly TimeSpan PollInterval = TimeSpan.FromMilliseconds(10);

    // Each checkpoint stands for at least one line, so the size of the pipe bounds how many remain after a save.
    private readonly List<(long OutputBytes, LogPosition Position)> _unsaved = [];
    private long _outputBytes;

    /// <summary>Notes that this many bytes have been written in all, and hold every message before the position.</summary>
    public void Add(long outputBytes, LogPosition position)
    {
        if (_unsaved.Count > 0 && outputBytes == _outputBytes)
            _unsaved.RemoveAt(_unsaved.Count - 1);

        _unsaved.Add((outputBytes, position));
        _outputBytes = outputBytes;
    }

    public void SaveWhatWasRead()
    {
        long readBytes = Math.Max(0, _outputBytes - StandardOutput.CountUnread());
        int last = _unsaved.FindLastIndex(checkpoint => checkpoint.OutputBytes <= readBytes);
        if (last >= 0 && _unsaved[last].Position != cursor.Saved)
        {
            StandardOutput.FlushToDisk();
            cursor.Save(_unsaved[last].Position);
        }

        _unsaved.RemoveRange(0, last + 1);
    }

    /// <summary>Goes on saving until the reader has taken everything, or has gone. Returns false if it stalls instead.</summary>
    public bool WaitForReader()
    {
        long movedAt = Stopwatch.GetTimestamp();
        int fewestUnread = int.MaxValue;
        while (Stopwatch.GetElapsedTime(movedAt) < StallTimeout)
        {
            bool hasGone = StandardOutput.HasReaderGone;
            SaveWhatWasRead();
            if (hasGone || _unsaved.Count == 0)
                return true;

            int unread = StandardOutput.CountUnread();
            if (unread < fewestUnread)
                (fewestUnread, movedAt) = (unread, Stopwatch.GetTimestamp());

            Thread.Sleep(PollInterval);
        }

        return false;
    }
}
