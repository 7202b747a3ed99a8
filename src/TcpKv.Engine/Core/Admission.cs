using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Core;

/// <summary>Counts open connections against <see cref="TcpServerOptions.MaxConnections"/>. Any thread may call it.</summary>
internal sealed class Admission
{
    // With no descriptor to spare, the runtime can't load an assembly, and aborts when the thread pool grows.
    private const int ReservedDescriptors = 512;
    private const int DescriptorsPerLoop = 3;
    private const int BytesPerTlsSession = 48 * 1024;

    private readonly TaskCompletionSource _empty = new(TaskCreationOptions.RunContinuationsAsynchronously);
    private readonly EngineLog _log;
    private int _open;
    private int _closed;
    private long _refused;

    public Admission(TcpServerOptions options, EngineLog log)
    {
        _log = log;
        int limit = Libc.OpenFileLimit();
        int loopDescriptors = DescriptorsPerLoop * (options.Loops ?? Environment.ProcessorCount);
        DescriptorRoom = Math.Max(1, limit - Math.Min(ReservedDescriptors, limit * 3 / 4) - loopDescriptors);
        MaxConnections = Math.Min(options.MaxConnections ?? int.MaxValue, DescriptorRoom);
        if (options.MaxConnections > DescriptorRoom) log.MaxConnectionsLowered(options.MaxConnections.Value, DescriptorRoom, limit);
    }

    public int MaxConnections { get; private set; }

    /// <summary>How many sockets the process can hold without touching its reserve.</summary>
    public int DescriptorRoom { get; }

    public int Open => Volatile.Read(ref _open);

    public long Refused => Volatile.Read(ref _refused);

    /// <summary>A TLS session lives outside the buffers' budget, so sessions get a quarter of the memory to themselves.</summary>
    public void FitTlsSessions(long availableBytes) =>
        MaxConnections = (int)Math.Clamp(availableBytes / 4 / BytesPerTlsSession, 1, MaxConnections);

    /// <summary>Takes a slot, which the connection gives back when it closes. On false, the caller closes the socket.</summary>
    public bool TryAdmit()
    {
        bool fits = Interlocked.Increment(ref _open) <= MaxConnections;
        if (fits && Volatile.Read(ref _closed) == 0) return true;

        Release();
        Refuse(fits ? "the server is stopping" : "MaxConnections is reached");
        return false;
    }

    public void Refuse(string cause)
    {
        Interlocked.Increment(ref _refused);
        _log.Refused(cause);
    }

    public void Release()
    {
        if (Interlocked.Decrement(ref _open) == 0 && Volatile.Read(ref _closed) != 0) _empty.TrySetResult();
    }

    public Task CloseAndWaitUntilEmpty()
    {
        Interlocked.Exchange(ref _closed, 1);
        if (Open == 0) _empty.TrySetResult();
        return _empty.Task;
    }
}
