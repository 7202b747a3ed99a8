namespace TcpKv.Engine.Edge.Tls;

/// <summary>
/// Runs the steps of TLS handshakes on at most half the cores, so that a storm of them leaves the rest to established
/// clients. A handshake that waits for its peer holds no thread. A connection has at most one step in the queue.
/// </summary>
internal sealed class HandshakeThreads
{
    private static readonly int MaxThreads = Math.Max(1, Environment.ProcessorCount / 2);

    private readonly Queue<Handshake> _underWay = new();
    private readonly Queue<Handshake> _new = new();
    private int _threads;
    private int _idleThreads;
    private bool _isStopped;

    /// <exception cref="OutOfMemoryException">The system has no thread to give.</exception>
    public void Queue(Handshake handshake)
    {
        lock (_new)
        {
            if (_idleThreads == 0 && _threads < MaxThreads)
            {
                new Thread(Run) { Name = "TcpKv handshakes", IsBackground = true }.UnsafeStart();
                _threads++;
            }
            (handshake.HasBegun ? _underWay : _new).Enqueue(handshake);
            Monitor.Pulse(_new);
        }
    }

    public void Stop()
    {
        lock (_new)
        {
            _isStopped = true;
            Monitor.PulseAll(_new);
        }
    }

    private void Run()
    {
        while (Take() is { } handshake) handshake.RunStep();
    }

    private Handshake? Take()
    {
        lock (_new)
        {
            // Handshakes that are under way go first, so that a storm is served one by one and not all at the end.
            Handshake? next;
            while (!_underWay.TryDequeue(out next) && !_new.TryDequeue(out next) && !_isStopped)
            {
                _idleThreads++;
                Monitor.Wait(_new);
                _idleThreads--;
            }
            return next;
        }
    }
}
