using System.IO.Compression;

namespace TcpKv.Cli.Load.RequestFiles;

/// <summary>What was read from the file that <c>--Requests</c> names. docs/load.md describes the three formats.</summary>
/// <param name="Requests">The requests to send.</param>
/// <param name="Summary">Sentences that say what was read and what was left out.</param>
internal sealed record RequestFile(HttpRequests Requests, IReadOnlyList<string> Summary)
{
    private const long MaxHttpFileCharacters = 64L << 20;
    private const long MaxHarCharacters = 512L << 20;

    /// <summary>A day at 3,000 requests a second. A log is never held whole, so this only limits the time that it takes to read.</summary>
    private const long MaxLogCharacters = 64L << 30;

    /// <param name="path">A file or a pipe, which is decompressed if its name ends in .gz.</param>
    /// <param name="counter">A new one, which says how to adapt the requests to the server under test.</param>
    /// <param name="cancellation">A large log takes minutes.</param>
    /// <exception cref="CliException">The file can't be used. The message gives the line, and quotes no query, header value or body.</exception>
    public static RequestFile Read(string path, RequestCounter counter, CancellationToken cancellation)
    {
        try
        {
            using FileStream file = File.OpenRead(path);
            if (file is { CanSeek: true, Length: > MaxLogCharacters })
                throw new FormatException($"it has more than {MaxLogCharacters >> 30} GiB. Give a part of it");

            using var reader = new StreamReader(HasExtension(path, ".gz") ? new GZipStream(file, CompressionMode.Decompress) : file);
            return Parse(new BoundedText(reader, cancellation), path, counter);
        }
        catch (Exception error) when (error is FormatException or IOException or UnauthorizedAccessException or InvalidDataException)
        {
            string cause = Directory.Exists(path) ? "it is a folder" : error.Message.TrimEnd('.');
            throw CliException.Usage(PlainText.Of($"Can't use the --Requests file {path}: {cause}."));
        }
    }

    /// <exception cref="FormatException">The text can't be used.</exception>
    public static RequestFile Parse(BoundedText text, string path, RequestCounter counter)
    {
        if (text.Start.Contains('\0'))
            throw new FormatException("it holds NUL bytes, so it is compressed, or is UTF-16 with no byte order mark. Save it as UTF-8 text");

        // The body of a request in a .http file may look like anything.
        bool isHttpFile = HasExtension(path, ".http") || HasExtension(path, ".rest");
        if (!isHttpFile && text.Start.TrimStart().StartsWith('{'))
        {
            new HarParser(counter).Parse(text.ReadAsUtf8(MaxHarCharacters));
            return counter.ToFile(path, "a HAR file");
        }
        if (!isHttpFile && AccessLogParser.Recognizes(text.Start))
        {
            new AccessLogParser(counter).Parse(text.ReadLines(MaxLogCharacters));
            return counter.ToFile(path, "an access log");
        }

        try
        {
            new HttpFileParser(counter, Path.GetDirectoryName(path) ?? "").Parse(text.ReadLines(MaxHttpFileCharacters));
        }
        catch (FormatException error) when (!isHttpFile)
        {
            throw new FormatException($"it is neither a HAR file nor an access log in the common or combined format. Read as a .http file, {error.Message}");
        }
        return counter.ToFile(path, "a .http file");
    }

    private static bool HasExtension(string path, string extension) => path.EndsWith(extension, StringComparison.OrdinalIgnoreCase);
}
