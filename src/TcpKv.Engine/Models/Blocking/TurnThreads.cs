using TcpKv.Engine.Core;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>
/// Runs the turns that timers and other threads ask for. Handlers may block on these models, and a turn then blocks too,
/// so a thread is added as soon as a turn finds none free. The runtime's pool would add two a second.
/// </summary>
/// <param name="server">The server.</param>
/// <param name="tryStartThread">False when the limit on threads is reached.</param>
internal sealed class TurnThreads(ServerContext server, Func<Action, bool> tryStartThread)
{
    private static readonly TimeSpan IdleTime = TimeSpan.FromSeconds(2);

    // A connection is in it at most once.
    private readonly Queue<GuardedConnection> _turns = new();

    // Threads that wait for a turn, or are starting.
    private int _freeThreads;

    public void Schedule(GuardedConnection connection)
    {
        lock (_turns)
        {
            _turns.Enqueue(connection);
            Monitor.Pulse(_turns);
            KeepOneFree();
        }
    }

    private void KeepOneFree()
    {
        if (_freeThreads > 0 || _turns.Count == 0) return;

        if (tryStartThread(Run))
        {
            _freeThreads++;
            return;
        }
        while (_turns.TryDequeue(out GuardedConnection? connection)) ThreadPool.UnsafeQueueUserWorkItem(connection, preferLocal: false);
    }

    private void Run()
    {
        Worker worker = server.Workers.Add(server.Budget.SharedPool, isShared: false);
        for (bool isNew = true; Take(isNew) is { } connection; isNew = false) connection.TakeRequestedTurn(worker);
        server.Workers.Retire(worker);
    }

    private GuardedConnection? Take(bool isCountedAsFree)
    {
        lock (_turns)
        {
            if (!isCountedAsFree) _freeThreads++;
            while (_turns.Count == 0 && Monitor.Wait(_turns, IdleTime))
            {
                // Another thread may have taken the turn that this one was woken for.
            }
            _freeThreads--;
            _turns.TryDequeue(out GuardedConnection? connection);
            KeepOneFree();
            return connection;
        }
    }
}
