using TcpKv.Engine.Core;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>
/// Runs the connections that timers and other threads schedule. Handlers may block on these models,
/// so a thread is added as soon as a connection finds none free. The runtime's pool would add two a second.
/// </summary>
/// <param name="server">The server.</param>
/// <param name="tryStartThread">False when the limit on threads is reached.</param>
internal sealed class RunQueue(ServerContext server, Func<Action, bool> tryStartThread)
{
    private static readonly TimeSpan IdleTime = TimeSpan.FromSeconds(2);

    // A connection is in it at most once.
    private readonly Queue<GuardedConnection> _queue = new();

    // Threads that wait for work, or are starting.
    private int _freeThreads;

    public void Enqueue(GuardedConnection connection)
    {
        lock (_queue)
        {
            _queue.Enqueue(connection);
            Monitor.Pulse(_queue);
            KeepOneFree();
        }
    }

    private void KeepOneFree()
    {
        if (_freeThreads > 0 || _queue.Count == 0) return;

        if (tryStartThread(Run))
        {
            _freeThreads++;
            return;
        }
        while (_queue.TryDequeue(out GuardedConnection? connection)) ThreadPool.UnsafeQueueUserWorkItem(connection, preferLocal: false);
    }

    private void Run()
    {
        Worker worker = server.Workers.Add(server.Budget.SharedPool, isShared: false);
        for (bool isNew = true; Take(isNew) is { } connection; isNew = false) connection.RunScheduled(worker);
        server.Workers.Retire(worker);
    }

    private GuardedConnection? Take(bool isCountedAsFree)
    {
        lock (_queue)
        {
            if (!isCountedAsFree) _freeThreads++;
            while (_queue.Count == 0 && Monitor.Wait(_queue, IdleTime))
            {
                // Another thread may have taken the connection that this one was woken for.
            }
            _freeThreads--;
            _queue.TryDequeue(out GuardedConnection? connection);
            KeepOneFree();
            return connection;
        }
    }
}
