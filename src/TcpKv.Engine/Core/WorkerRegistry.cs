using System.Buffers;

namespace TcpKv.Engine.Core;

/// <summary>Every worker of one server, so that counters can be summed and shared threads watched.</summary>
internal sealed class WorkerRegistry(ServerContext server)
{
    // One slot serves a process with one server; with several, a miss goes to the table.
    [ThreadStatic] private static WorkerRegistry? _threadsRegistry;
    [ThreadStatic] private static Worker? _threadsWorker;

    private readonly Lock _gate = new();
    private readonly Dictionary<Thread, Worker> _borrowed = [];
    private readonly HashSet<Worker> _shared = [];
    private readonly HashSet<Worker> _dedicated = [];
    private Counters _retired;
    private TrafficTable _retiredTraffic = new();

    /// <summary>The connection whose handler the calling thread is inside, if it is one of this server's.</summary>
    public Connection? FindCallingConnection()
    {
        lock (_gate) return _shared.Concat(_dedicated).FirstOrDefault(worker => worker.IsInCallOnThisThread)?.Serving;
    }

    /// <summary>The worker for a thread that the engine only borrows, such as one of the pool's.</summary>
    public Worker OfCurrentThread => _threadsRegistry == this ? _threadsWorker! : Borrow();

    /// <summary><see cref="OfCurrentThread"/>, with a fresh clock.</summary>
    public Worker ForCurrentThread()
    {
        Worker worker = OfCurrentThread;
        worker.Now = server.ReadClock();
        return worker;
    }

    /// <summary>Makes the worker for the calling thread, which is the engine's own and calls <see cref="Retire"/> at its end.</summary>
    public Worker Add(ArrayPool<byte> buffers, bool isShared)
    {
        var worker = new Worker(server.Budget, buffers, isShared) { Now = server.ReadClock() };
        lock (_gate) (isShared ? _shared : _dedicated).Add(worker);
        return worker;
    }

    public void Retire(Worker worker)
    {
        worker.ReportToBudget();
        lock (_gate)
        {
            if (!(worker.IsShared ? _shared : _dedicated).Remove(worker)) return;

            _retired.Add(worker.Counters);
            _retiredTraffic.Add(worker.Traffic);
        }
    }

    /// <summary>Fills <paramref name="workers"/> with the shared ones, and retires those whose borrowed thread has ended.</summary>
    public void ListShared(List<Worker> workers)
    {
        workers.Clear();
        lock (_gate)
        {
            foreach ((Thread thread, Worker worker) in _borrowed)
            {
                if (!thread.IsAlive && _borrowed.Remove(thread)) Retire(worker);
            }
            workers.AddRange(_shared);
        }
    }

    public Counters Sum()
    {
        lock (_gate)
        {
            Counters sum = _retired;
            foreach (Worker worker in _shared.Concat(_dedicated)) sum.Add(worker.Counters);
            return sum;
        }
    }

    public TrafficTable SumTraffic()
    {
        var sum = new TrafficTable();
        lock (_gate)
        {
            sum.Add(_retiredTraffic);
            foreach (Worker worker in _shared.Concat(_dedicated)) sum.Add(worker.Traffic);
        }
        return sum;
    }

    private Worker Borrow()
    {
        lock (_gate)
        {
            if (!_borrowed.TryGetValue(Thread.CurrentThread, out Worker? worker))
                _borrowed[Thread.CurrentThread] = worker = Add(server.Budget.SharedPool, isShared: true);
            (_threadsRegistry, _threadsWorker) = (this, worker);
            return worker;
        }
    }
}
