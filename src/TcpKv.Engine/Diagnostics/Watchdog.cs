using TcpKv.Engine.Core;

namespace TcpKv.Engine.Diagnostics;

/// <summary>
/// Looks at the shared threads a few times a second: it names a handler that blocks one, and samples each loop's load.
/// It has its own thread, because the thread pool may be the very thing that is stuck.
/// </summary>
internal sealed class Watchdog : IDisposable
{
    private static readonly TimeSpan Period = TimeSpan.FromMilliseconds(250);

    // Counted in looks, not in time, so that a process that was suspended isn't taken for a blocked one.
    private const int LooksUntilWarning = 2;
    private const int LooksUntilUnhealthy = 20;

    private readonly ServerContext _server;
    private readonly IReadOnlyList<LoopLoad> _loads;
    private readonly TaskCompletionSource _stopped = new();
    private readonly List<Worker> _workers = [];
    private Dictionary<Worker, (long Call, int Looks)> _inCall = [];
    private Dictionary<Worker, (long Call, int Looks)> _wasInCall = [];
    private volatile bool _isHealthy = true;

    public Watchdog(ServerContext server, IReadOnlyList<LoopLoad> loads)
    {
        (_server, _loads) = (server, loads);
        new Thread(Run) { Name = "TcpKv watchdog", IsBackground = true }.UnsafeStart();
    }

    public bool IsHealthy => _isHealthy;

    public void Dispose() => _stopped.TrySetResult();

    private void Run()
    {
        while (!_stopped.Task.Wait(Period))
        {
            for (int loop = 0; loop < _loads.Count; loop++) _loads[loop].Sample(_server.ReadClock());
            _isHealthy = LookForLongestCall() < LooksUntilUnhealthy;
        }
    }

    private int LookForLongestCall()
    {
        (_wasInCall, _inCall) = (_inCall, _wasInCall);
        _inCall.Clear();
        _server.Workers.ListShared(_workers);

        int longest = 0;
        foreach (Worker worker in _workers)
        {
            long call = worker.Calls;
            if (worker.Running is not { } handler) continue;

            int looks = _wasInCall.TryGetValue(worker, out var before) && before.Call == call ? before.Looks + 1 : 0;
            _inCall[worker] = (call, looks);
            longest = Math.Max(longest, looks);
            if (looks == LooksUntilWarning) _server.Log.HandlerBlocks(handler.GetType(), worker.Thread.Name, Period * looks);
        }
        return longest;
    }
}
