using System.Diagnostics;
using System.Net;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>A running contender: a process that the comparison started, or a target's address.</summary>
internal sealed class ServerUnderTest(Contender contender, Testbed testbed, ServerProcess? process, IPEndPoint endPoint) : IDisposable
{
    private static readonly TimeSpan IdlePoll = TimeSpan.FromMilliseconds(15);
    private static readonly TimeSpan IdleTimeout = TimeSpan.FromSeconds(3);

    private (Workload Workload, ILoadSession Session)? _load;
    private TimeSpan? _countedUntil;

    /// <summary>Null for a target, of which only the replies can be seen.</summary>
    public ServerProcess? Process => process;

    public IPEndPoint EndPoint => endPoint;

    /// <summary>The ports that a user's program was given.</summary>
    public AppPorts? Ports { get; init; }

    /// <summary>Whether its code has been compiled for this protocol already.</summary>
    public bool IsWarm { get; set; }

    /// <summary>The connections of a workload: those of its last slice if they are still open, or else new ones.</summary>
    public async Task<ILoadSession> ConnectAsync(Workload workload, CancellationToken cancellation)
    {
        if (_load?.Workload != workload)
        {
            Disconnect();
            _load = (workload, await testbed.ConnectAsync(EndPoint, workload, cancellation));
            await WaitUntilIdleAsync(cancellation);
        }

        return _load.Value.Session;
    }

    public void Disconnect()
    {
        _load?.Session.Dispose();
        _load = null;
        _countedUntil = null;
    }

    /// <summary>Notes the end of a slice. What the server does from now on is work that it had put off.</summary>
    public void BeginDeferredWork() => _countedUntil = Process?.CpuTime();

    /// <summary>The CPU time since its last slice on these connections: collections, and threads that spun before they slept.</summary>
    public TimeSpan TakeDeferredWork()
    {
        TimeSpan deferred = (_countedUntil is null ? null : Process?.CpuTime() - _countedUntil) ?? TimeSpan.Zero;
        _countedUntil = null;
        return deferred;
    }

    /// <summary>
    /// Waits until the server has closed its connections and compiled its code, which would otherwise slow the next slice. A user's
    /// program isn't waited for: it may never be still, and waiting would make its slices begin between its job's bursts.
    /// </summary>
    public async Task WaitUntilIdleAsync(CancellationToken cancellation)
    {
        for (TimeSpan waited = default; contender is { RunsAlone: false, IsUsersApp: false } && waited < IdleTimeout; waited += IdlePoll)
        {
            if (await CpuShareAsync(IdlePoll, cancellation) is not > 0.1)
                return;
        }
    }

    /// <summary>The share of one core that the server uses over the coming period.</summary>
    public async Task<double> CpuShareAsync(TimeSpan period, CancellationToken cancellation)
    {
        if (Process is null)
            return double.NaN;

        (TimeSpan before, long start) = (Process.CpuTime(), Stopwatch.GetTimestamp());
        await Task.Delay(period, cancellation);
        return (Process.CpuTime() - before) / Stopwatch.GetElapsedTime(start);
    }

    public void Dispose()
    {
        Disconnect();
        Process?.Dispose();
    }
}
