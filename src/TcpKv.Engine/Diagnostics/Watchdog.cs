using TcpKv.Engine.Core;

namespace TcpKv.Engine.Diagnostics;

/// <summary>
/// Checks the shared threads a few times a second: it names a handler that blocks one, and samples each loop's load.
/// It also notices a pause of the whole process, and sweeps the memory budget.
/// It has its own thread, because the thread pool may be the very thing that is stuck.
/// </summary>
internal sealed class Watchdog : IDisposable
{
    private static readonly TimeSpan Period = TimeSpan.FromMilliseconds(250);
    private static readonly TimeSpan ShortestPause = 3 * Period;

    // Counted in checks, not in time, so that a process that was suspended isn't taken for a blocked one.
    private const int ChecksUntilWarning = 2;
    private const int ChecksUntilUnhealthy = 20;

    // By then each loop's load has faded to nothing.
    private const int IdleChecksUntilSleep = 8;

    // Requests that compute or block on the thread pool make no events on a loop, and the gauge must not read zero meanwhile.
    private const double IdleUtilization = 0.25;

    private readonly ServerContext _server;
    private readonly IReadOnlyList<LoopLoad> _loads;
    private readonly ManualResetEventSlim _stopped = new(initialState: false, spinCount: 0);
    private readonly List<Worker> _workers = [];
    private Dictionary<Worker, (long Call, int Checks)> _inCall = [];
    private Dictionary<Worker, (long Call, int Checks)> _wasInCall = [];
    private int _idleChecks;
    private volatile bool _isHealthy = true;

    public Watchdog(ServerContext server, IReadOnlyList<LoopLoad> loads)
    {
        (_server, _loads) = (server, loads);
        Utilization = server.Options.IsTransport ? new Utilization(loads) : null;
        new Thread(Run) { Name = "TcpKv watchdog", IsBackground = true }.UnsafeStart();
    }

    public bool IsHealthy => _isHealthy;

    /// <summary>Null unless the server is Kestrel's transport.</summary>
    public Utilization? Utilization { get; }

    public void Dispose()
    {
        _stopped.Set();
        _server.HasWorked.Set();
    }

    private void Run()
    {
        for (long before = _server.ReadClock(); !_stopped.IsSet;)
        {
            try
            {
                // Even a wait may allocate.
                if (_stopped.Wait(Period)) return;

                long now = _server.ReadClock();
                if (now - before > ShortestPause.Ticks) _server.LastPause = new ProcessPause(now, now - before);
                for (int loop = 0; loop < _loads.Count; loop++) _loads[loop].Sample(now);
                _isHealthy = FindLongestCall() < ChecksUntilUnhealthy;
                _server.Budget.Sweep();
                Utilization?.Sample(now - before);
                if (_server.Options.SharesLoops && SleepIfIdle()) now = _server.ReadClock();
                before = now;
            }
            catch (Exception error) when (error.GetBaseException() is OutOfMemoryException)
            {
                // Connections that fail to allocate are closing, so the next check may fare better.
                before = _server.ReadClock();
            }
        }
    }

    // Only shared loops say when they work, and no application code can block them meanwhile.
    private bool SleepIfIdle()
    {
        bool isIdle = !_server.HasWorked.IsSet && !_server.Budget.IsShort && _loads.All(load => load.Backlog == 0)
            && Utilization!.Value < IdleUtilization;
        _idleChecks = isIdle ? _idleChecks + 1 : 0;
        if (_idleChecks < IdleChecksUntilSleep)
        {
            _server.HasWorked.Reset();
            return false;
        }

        Utilization!.Reset();
        if (!_stopped.IsSet) _server.HasWorked.Wait();
        Utilization.Reset();
        return true;
    }

    private int FindLongestCall()
    {
        (_wasInCall, _inCall) = (_inCall, _wasInCall);
        _inCall.Clear();
        _server.Workers.ListShared(_workers);

        int longest = 0;
        foreach (Worker worker in _workers)
        {
            long call = worker.Calls;
            if (worker.Running is not { } handler) continue;

            int checks = _wasInCall.TryGetValue(worker, out var before) && before.Call == call ? before.Checks + 1 : 0;
            _inCall[worker] = (call, checks);
            longest = Math.Max(longest, checks);
            if (checks > 0) worker.Continuations?.OffloadAll();
            if (checks == ChecksUntilWarning) _server.Log.HandlerBlocks(handler, worker.Thread.Name, Period * checks);
        }
        return longest;
    }
}
