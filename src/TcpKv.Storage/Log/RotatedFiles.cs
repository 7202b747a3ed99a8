using System.Globalization;
using Microsoft.Extensions.Logging;

namespace TcpKv.Storage.Log;

/// <summary>The files that the server itself has rotated by size: their names, and how many are kept.</summary>
internal sealed class RotatedFiles(long keepBytes, ILogger logger)
{
    private const string TimeFormat = "yyyyMMdd'T'HHmmss.ffffff'Z'";

    private DateTime? _newest;

    public static string Stamp(DateTime time) => time.ToString(TimeFormat, CultureInfo.InvariantCulture);

    /// <summary>A name that sorts after all the others, even if the clock has been set back.</summary>
    public string NextName(string path)
    {
        DateTime earliest = (_newest ?? List(path).LastOrDefault().RotatedAt).AddMicroseconds(1);
        DateTime now = DateTime.UtcNow;
        _newest = now > earliest ? now : earliest;
        return $"{path}.{Stamp(_newest.Value)}";
    }

    /// <summary>Deletes the oldest until the rest fit. What can't be deleted now is tried again the next time.</summary>
    public void DeleteExcess(string path)
    {
        if (keepBytes == 0)
            return;

        Try(() =>
        {
            FileInfo[] files = [.. List(path).Select(rotated => rotated.File).Where(IsOurs)];
            long totalBytes = files.Sum(file => file.Length);
            foreach (FileInfo file in files.TakeWhile(_ => totalBytes > keepBytes))
            {
                totalBytes -= file.Length;
                Try(() => Delete(file));
            }
        });
    }

    private static bool IsOurs(FileInfo file) =>
        file is { LinkTarget: null, Length: >= LogHeader.Size } && LogFileInfo.ReadOrNull(file.FullName) is not null;

    private static IEnumerable<(DateTime RotatedAt, FileInfo File)> List(string path)
    {
        string prefix = Path.GetFileName(path) + ".";
        var found = new List<(DateTime RotatedAt, FileInfo File)>();
        foreach (FileInfo file in new DirectoryInfo(Path.GetDirectoryName(path)!).EnumerateFiles())
        {
            if (file.Name.StartsWith(prefix, StringComparison.Ordinal) && TryParseStamp(file.Name[prefix.Length..], out DateTime time))
                found.Add((time, file));
        }

        return found.OrderBy(rotated => rotated.RotatedAt);
    }

    private static bool TryParseStamp(string text, out DateTime time) =>
        DateTime.TryParseExact(text, TimeFormat, CultureInfo.InvariantCulture, DateTimeStyles.AdjustToUniversal, out time);

    private void Delete(FileInfo file)
    {
        file.Delete();
        logger.Deleted(file.FullName);
    }

    private void Try(Action deletion)
    {
        try
        {
            deletion();
        }
        catch (Exception error) when (Disk.IsFileSystemError(error))
        {
            logger.CannotDelete(error.Message);
        }
    }
}
