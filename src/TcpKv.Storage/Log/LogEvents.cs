using Microsoft.Extensions.Logging;

namespace TcpKv.Storage.Log;

/// <summary>What the ingest log tells the operator.</summary>
internal static partial class LogEvents
{
    [LoggerMessage(LogLevel.Warning, "Cut a torn tail of {Bytes} bytes off {Path}, at offset {Offset}: the end of an unfinished write")]
    public static partial void CutTail(this ILogger logger, string path, long bytes, long offset);

    [LoggerMessage(LogLevel.Warning, "Moved a torn tail of {Bytes} bytes off {Path}, at offset {Offset}, to {Aside}: the last commit is not whole, as after a power cut")]
    public static partial void KeptTailAside(this ILogger logger, string path, long bytes, long offset, string aside);

    [LoggerMessage(LogLevel.Information, "Rotated the ingest log to {Path}")]
    public static partial void Rotated(this ILogger logger, string path);

    [LoggerMessage(LogLevel.Warning, "{Path} can't be rotated, so it goes on growing. If it is a mount of one file, mount its folder. {Cause}")]
    public static partial void CannotRotate(this ILogger logger, string path, string cause);

    [LoggerMessage(LogLevel.Information, "Deleted {Path}, to stay within IngestLogKeepMb")]
    public static partial void Deleted(this ILogger logger, string path);

    [LoggerMessage(LogLevel.Warning, "Rotated ingest logs can't be kept within IngestLogKeepMb. {Cause}")]
    public static partial void CannotDelete(this ILogger logger, string cause);

    [LoggerMessage(LogLevel.Information, "{Path} was renamed or removed, so a new ingest log has begun there")]
    public static partial void Renamed(this ILogger logger, string path);

    [LoggerMessage(LogLevel.Warning, "{Path} can't be opened, so messages still go to the file that had that name. {Cause}")]
    public static partial void CannotFollow(this ILogger logger, string path, string cause);

    [LoggerMessage(LogLevel.Warning, "{Path} was removed or replaced and can't be opened, so acknowledgements wait. {Cause}")]
    public static partial void WaitingForPath(this ILogger logger, string path, string cause);

    [LoggerMessage(LogLevel.Warning, "{Path} was replaced. It has been brought up to date from the old file, and nothing is lost")]
    public static partial void CaughtUp(this ILogger logger, string path);

    [LoggerMessage(LogLevel.Warning, "The file at {Path} is not the current ingest log, and has been moved to {NewPath}")]
    public static partial void Displaced(this ILogger logger, string path, string newPath);

    [LoggerMessage(LogLevel.Warning, "{Path} was emptied, so a new ingest log has begun in it. Rotate by renaming: copytruncate loses what is written during its copy")]
    public static partial void Emptied(this ILogger logger, string path);

    [LoggerMessage(LogLevel.Warning, "Another program has written to {Path} or shortened it, which may have destroyed acknowledged messages. Writing goes on at its end")]
    public static partial void Overwritten(this ILogger logger, string path);

    [LoggerMessage(LogLevel.Error, "Ingest has stopped until the server is restarted. {Cause}")]
    public static partial void Failed(this ILogger logger, string cause);
}
