using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models.Guarded;

/// <summary>One thread that schedules a connection when its deadline comes. The runtime's timers are too coarse for that.</summary>
internal sealed class DeadlineThread : IDisposable
{
    private readonly DeadlineHeap _heap = new();
    private readonly ServerContext _server;
    private long _wakesAt = ServerContext.Never;
    private bool _isStopped;

    public DeadlineThread(ServerContext server)
    {
        _server = server;
        new Thread(Run) { Name = "TcpKv deadlines", IsBackground = true }.UnsafeStart();
    }

    public void Set(Connection connection, long due)
    {
        lock (_heap)
        {
            _heap.Set(connection, due);
            if (due < _wakesAt) Monitor.Pulse(_heap);
        }
    }

    public void Dispose()
    {
        lock (_heap)
        {
            _isStopped = true;
            Monitor.Pulse(_heap);
        }
    }

    private void Run()
    {
        while (WaitForDue() is { } connection) connection.Schedule();
    }

    private Connection? WaitForDue()
    {
        lock (_heap)
        {
            while (!_isStopped)
            {
                long now = _server.ReadClock();
                if (_heap.TakeDue(now) is { } connection) return connection;

                _wakesAt = _heap.NextDue;
                Monitor.Wait(_heap, (int)Math.Min((_wakesAt - now - 1) / TimeSpan.TicksPerMillisecond + 1, int.MaxValue));
            }
            return null;
        }
    }
}
