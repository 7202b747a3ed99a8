using System.Text;

namespace TcpKv.Cli.Load;

/// <summary>A file that holds a request's body.</summary>
internal static class BodyFile
{
    public const int MaxBytes = 16 << 20;

    public static bool IsJson(string path) => Path.GetExtension(path).Equals(".json", StringComparison.OrdinalIgnoreCase);

    /// <summary>Gives text as UTF-8 with no byte order mark, however an editor saved it, and anything else as it is.</summary>
    /// <exception cref="FormatException">It can't be read. The message starts with the word "file".</exception>
    public static byte[] Read(string path, bool isText)
    {
        try
        {
            // The file may be a pipe, which has no length.
            using FileStream file = File.OpenRead(path);
            byte[] body = GC.AllocateUninitializedArray<byte>(MaxBytes + 1);
            body = body[..file.ReadAtLeast(body, body.Length, throwOnEndOfStream: false)];
            if (body.Length > MaxBytes)
                throw Unusable($"has more than {MaxBytes >> 20} MiB");
            return isText ? AsUtf8(body) : body;
        }
        catch (DecoderFallbackException)
        {
            throw Unusable("isn't UTF-8 text. Save it as UTF-8");
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException)
        {
            throw Unusable(Directory.Exists(path) ? "is a folder" : $"can't be read: {error.Message.TrimEnd('.')}");
        }

        FormatException Unusable(string cause) => new(PlainText.Of($"file {path} {cause}"));
    }

    /// <summary>Text with NUL characters is refused, because it is UTF-16 with no byte order mark.</summary>
    private static byte[] AsUtf8(byte[] saved)
    {
        using var reader = new StreamReader(new MemoryStream(saved), new UTF8Encoding(true, throwOnInvalidBytes: true));
        string text = reader.ReadToEnd();
        return text.Contains('\0') ? throw new DecoderFallbackException() : Encoding.UTF8.GetBytes(text);
    }
}
