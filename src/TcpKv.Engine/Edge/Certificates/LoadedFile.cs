namespace TcpKv.Engine.Edge.Certificates;

/// <summary>A small file's bytes, with the path that a message names.</summary>
internal sealed record LoadedFile(string Path, byte[] Bytes)
{
    private const int MaxBytes = 4 << 20;

    /// <exception cref="IOException">It can't be read. The message names it.</exception>
    public static LoadedFile Read(string path)
    {
        try
        {
            // Sharing everything lets a renewal on Windows replace the file meanwhile.
            using var file = new FileStream(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete, bufferSize: 0);
            using var bytes = new MemoryStream();
            Span<byte> buffer = stackalloc byte[4096];
            while (file.Read(buffer) is var count and > 0)
            {
                if (bytes.Length + count > MaxBytes) throw new IOException($"it is over {MaxBytes >> 20} MiB.");
                bytes.Write(buffer[..count]);
            }
            return new LoadedFile(path, bytes.ToArray());
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException)
        {
            throw new IOException($"Can't read {path}: {(Directory.Exists(path) ? "it is a folder." : error.Message)}", error);
        }
    }

    /// <summary>An editor or echo adds the line's end. Spaces may be part of a password.</summary>
    public string ToPassword()
    {
        using var reader = new StreamReader(new MemoryStream(Bytes));
        return reader.ReadToEnd().TrimEnd('\r', '\n');
    }

    public IOException Unusable(string cause, Exception? inner = null) =>
        new($"Can't use the certificate file {Path}: {(Bytes.Length == 0 ? "it is empty." : cause)}", inner);
}
