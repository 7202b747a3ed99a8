namespace TcpKv.Engine.Diagnostics;

/// <summary>
/// How near an application under Kestrel is to its capacity, from 0 to 1. It is the share of its cores that the process uses, or
/// the share of the time that work waits for a thread, if that is more. The second covers a busy host, and code that blocks.
/// </summary>
internal sealed class Utilization(IReadOnlyList<LoopLoad> loads)
{
    private const double WeightOfNewSample = 0.25;

    private readonly double _cores = Math.Min(Environment.ProcessorCount, ReadCpuLimit());
    private long _sampledCpuTicks = Environment.CpuUsage.TotalTime.Ticks;
    private volatile float _cpu;
    private volatile float _waiting;

    public double Value => Math.Max(_cpu, _waiting);

    /// <summary>The watchdog calls it.</summary>
    public void Sample(long elapsedTicks)
    {
        long cpuTicks = Environment.CpuUsage.TotalTime.Ticks;
        double cpu = Math.Min(1, (double)(cpuTicks - _sampledCpuTicks) / Math.Max(1, elapsedTicks) / _cores);
        double waiting = ThreadPool.PendingWorkItemCount > 0 ? 1 : loads.Count > 0 ? loads.Average(load => load.Backlog) : 0;
        _cpu += (float)(WeightOfNewSample * (cpu - _cpu));
        _waiting += (float)(WeightOfNewSample * (waiting - _waiting));
        _sampledCpuTicks = cpuTicks;
    }

    /// <summary>The server has no traffic, and the watchdog takes no samples.</summary>
    public void Reset() => (_cpu, _waiting, _sampledCpuTicks) = (0, 0, Environment.CpuUsage.TotalTime.Ticks);

    // The runtime rounds a container's limit up to whole cores, so one that is limited to half a core would never seem full.
    private static double ReadCpuLimit()
    {
        try
        {
            return File.ReadAllText("/sys/fs/cgroup/cpu.max").Split() is [var quota, var period, ..]
                && long.TryParse(quota, out long quotaUs) && long.TryParse(period, out long periodUs)
                ? (double)quotaUs / periodUs
                : double.MaxValue;
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            return double.MaxValue;
        }
    }
}
