using System.Text;
using TcpKv.Services.Options;
using TcpKv.Storage;

namespace TcpKv.Cli.ReadLog;

/// <summary>The file in which <c>--Cursor</c> keeps how far the log has been printed.</summary>
internal sealed class CursorFile
{
    private readonly string _path;
    private readonly string _markerPath;

    /// <summary>Reads the position. With no file it is the log's start, which is saved, to fail now if that can't be.</summary>
    /// <exception cref="CliException">The file holds something else, or can't be used.</exception>
    public CursorFile(string path)
    {
        _path = path;
        _markerPath = path + ".writing";
        MayEndInPartialLine = File.Exists(_markerPath);
        try
        {
            if (!Path.Exists(path))
                Write(default);
            Saved = LogPosition.TryParse(new TextFile("--Cursor", path).Read(), out LogPosition position)
                ? position
                : throw CliException.Usage($"--Cursor: {path} doesn't hold a position. It is left as it is: remove it to read from the start.");
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException)
        {
            throw CliException.Usage($"--Cursor: {error.Message}");
        }
    }

    public LogPosition Saved { get; private set; }

    /// <summary>Whether the output may end in half a line. An empty file beside the cursor tells the next run so.</summary>
    public bool MayEndInPartialLine { get; private set; }

    public void Save(LogPosition position)
    {
        Write(position);
        Saved = position;
    }

    public void BeginWriting()
    {
        if (!MayEndInPartialLine)
            File.WriteAllBytes(_markerPath, []);
        MayEndInPartialLine = true;
    }

    public void EndWriting()
    {
        if (MayEndInPartialLine)
            File.Delete(_markerPath);
        MayEndInPartialLine = false;
    }

    // Replaced in one step, so that a crash leaves the old position or the new.
    private void Write(LogPosition position)
    {
        string next = _path + ".tmp";
        using (var file = new FileStream(next, FileMode.Create, FileAccess.Write))
        {
            file.Write(Encoding.ASCII.GetBytes($"{position}\n"));
            file.Flush(flushToDisk: true);
        }
        File.Move(next, _path, overwrite: true);
    }
}
