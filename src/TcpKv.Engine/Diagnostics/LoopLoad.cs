namespace TcpKv.Engine.Diagnostics;

/// <summary>One loop's feedback, for the balancer and the metrics.</summary>
/// <param name="readBusyTicks">The CPU time of the loop's thread. The kernel keeps it anyway, so the loop pays nothing.</param>
/// <param name="hasBacklog">For a loop with several threads: whether work is waiting for one.</param>
internal sealed class LoopLoad(Func<long> readBusyTicks, Func<bool>? hasBacklog = null)
{
    private const double WeightOfNewSample = 0.5;

    private int _connections;
    private long _sampledBusyTicks;
    private long _sampledAt;
    private volatile float _busy;

    /// <summary>Counted when a connection is placed, not when the loop gets to it, so that a burst sees its own effect.</summary>
    public int Connections => Volatile.Read(ref _connections);

    /// <summary>A rolling average, from 0 to 1, of the time that the loop was running.</summary>
    public double Busy => _busy;

    /// <summary>From 0 to 1: how likely it is that new work must wait for the loop just now.</summary>
    public double Backlog => hasBacklog is null ? Busy : hasBacklog() ? 1 : 0;

    public void AddConnections(int change) => Interlocked.Add(ref _connections, change);

    /// <summary>The watchdog calls it, so that the average falls while the loop sleeps.</summary>
    public void Sample(long now)
    {
        long busyTicks = readBusyTicks();
        double share = Math.Clamp((double)(busyTicks - _sampledBusyTicks) / Math.Max(1, now - _sampledAt), 0, 1);
        _busy = (float)(_busy + WeightOfNewSample * (share - _busy));
        (_sampledBusyTicks, _sampledAt) = (busyTicks, now);
    }
}
