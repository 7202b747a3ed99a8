namespace TcpKv.Engine.Edge.Tls;

/// <summary>
/// What a few small files hold, loaded again when their bytes change. Comparing bytes, unlike watching the files, also
/// sees a link that is swapped, as Kubernetes and certbot do, and works on every file system. Any thread may call it.
/// </summary>
internal sealed class RenewingFiles<T> where T : class
{
    private const int MaxFileBytes = 4 << 20;
    private const long CheckEveryMs = 1000;

    private readonly Lock _checking = new();
    private readonly string[] _paths;
    private readonly Func<byte[][], T> _load;
    private volatile T _value;
    private byte[][] _lastRead;
    private string? _lastProblem;
    private long _nextCheckMs;

    /// <param name="paths">The files.</param>
    /// <param name="load">Takes their bytes, in the same order. It throws an <see cref="IOException"/> that names the file.</param>
    public RenewingFiles(string[] paths, Func<byte[][], T> load)
    {
        _paths = paths;
        _load = load;
        _lastRead = [.. paths.Select(Read)];
        _value = load(_lastRead);
        _nextCheckMs = Environment.TickCount64 + CheckEveryMs;
    }

    public T Value => _value;

    /// <summary>Looks at the files, at most once a second. It reads the disk, so no loop may call it.</summary>
    public T Refresh(EdgeLog log)
    {
        if (Environment.TickCount64 < Volatile.Read(ref _nextCheckMs) || !_checking.TryEnter()) return _value;
        try
        {
            LoadIfChanged(log);
        }
        catch (IOException error)
        {
            if (error.Message != _lastProblem) log.RenewalFailed(error.Message);
            _lastProblem = error.Message;
        }
        finally
        {
            Volatile.Write(ref _nextCheckMs, Environment.TickCount64 + CheckEveryMs);
            _checking.Exit();
        }
        return _value;
    }

    private static byte[] Read(string path)
    {
        try
        {
            // Sharing everything lets a renewal on Windows replace the file meanwhile.
            using var file = new FileStream(path, FileMode.Open, FileAccess.Read, FileShare.ReadWrite | FileShare.Delete, bufferSize: 0);
            using var bytes = new MemoryStream();
            Span<byte> piece = stackalloc byte[4096];
            while (file.Read(piece) is var count and > 0)
            {
                if (bytes.Length + count > MaxFileBytes) throw new IOException($"it is over {MaxFileBytes >> 20} MiB.");
                bytes.Write(piece[..count]);
            }
            return bytes.ToArray();
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException)
        {
            throw new IOException($"Can't read {path}: {(Directory.Exists(path) ? "it is a folder." : error.Message)}", error);
        }
    }

    private void LoadIfChanged(EdgeLog log)
    {
        byte[][] files = [.. _paths.Select(Read)];
        _lastProblem = null;
        if (files.Zip(_lastRead).All(pair => pair.First.AsSpan().SequenceEqual(pair.Second))) return;

        _lastRead = files;
        // The value before it isn't disposed, since handshakes may still be using it.
        _value = _load(files);
        log.Renewed(_paths[0]);
    }
}
