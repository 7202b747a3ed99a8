using System.Collections.Concurrent;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>
/// What a few small files hold, loaded again when their bytes change. Comparing bytes, unlike watching the files, also
/// sees a link that is swapped, as Kubernetes and certbot do, and works on every file system. Any thread may call it.
/// </summary>
internal sealed class RenewingFiles<T> where T : class
{
    private const long CheckEveryMs = 1000;

    private readonly Lock _checking = new();
    private readonly string[] _paths;
    private readonly Func<LoadedFile[], Action<string>, T> _load;
    private readonly ConcurrentQueue<string> _warnings = new();
    private volatile T _value;
    private LoadedFile[] _lastRead;
    private string? _lastProblem;
    private long _nextCheckMs;

    /// <param name="paths">The files.</param>
    /// <param name="load">Takes them in the same order, and where to send warnings. It throws an <see cref="IOException"/> that names the file.</param>
    public RenewingFiles(string[] paths, Func<LoadedFile[], Action<string>, T> load)
    {
        _paths = paths;
        _load = load;
        _lastRead = [.. paths.Select(LoadedFile.Read)];
        _value = load(_lastRead, _warnings.Enqueue);
        _nextCheckMs = Environment.TickCount64 + CheckEveryMs;
    }

    public T Value => _value;

    /// <summary>Checks the files, at most once a second. It reads the disk, so no loop may call it.</summary>
    public T Refresh(EdgeLog log)
    {
        // The first load comes before there is a log.
        while (_warnings.TryDequeue(out string? warning)) log.CertificateWarning(warning);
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

    private void LoadIfChanged(EdgeLog log)
    {
        LoadedFile[] files = [.. _paths.Select(LoadedFile.Read)];
        _lastProblem = null;
        if (files.Zip(_lastRead).All(pair => pair.First.Bytes.SequenceEqual(pair.Second.Bytes))) return;

        _lastRead = files;
        // The value before it isn't disposed, since handshakes may still be using it.
        _value = _load(files, log.CertificateWarning);
        log.Renewed(_paths[0]);
    }
}
