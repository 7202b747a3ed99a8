using System.Diagnostics;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>The CPU that one server uses over a stretch of time.</summary>
/// <param name="find">Gives null for a server that isn't running, or whose CPU can't be seen.</param>
internal sealed class CpuWindow(Func<ServerProcess?> find)
{
    private TimeSpan? _cpuAtStart;
    private long _startedAt;

    public TimeSpan Elapsed { get; private set; }

    /// <summary>Null unless the server ran from the start to the stop.</summary>
    public double? Cores { get; private set; }

    public void Start() => (_cpuAtStart, _startedAt) = (Read(), Stopwatch.GetTimestamp());

    public void Stop()
    {
        TimeSpan? used = Read() - _cpuAtStart;
        Elapsed = Stopwatch.GetElapsedTime(_startedAt);
        Cores = used / Elapsed;
    }

    private TimeSpan? Read()
    {
        try
        {
            return find()?.CpuTime();
        }
        catch (ContenderException)
        {
            // It has exited. Its own next slice reports that, and the slice of another server must not.
            return null;
        }
    }
}

/// <summary>Takes a program's background work out of the cost of its load.</summary>
/// <remarks>
/// Each copy is watched during one slice of another copy. That window is as long as its own slice, and the machine is as busy,
/// so a job's burst is as likely to fall into the one as into the other. The error of the difference is then symmetric, and the
/// median of the rounds is true. Taking out an average instead would make the median too low for a job that comes in bursts.
/// </remarks>
internal static class IdleCpu
{
    /// <summary>A burst in the idle window can exceed all of the slice. Such a round must still rank as the cheapest, with a finite ratio.</summary>
    private const double LeastShare = 0.01;

    public static void Subtract(Reading reading, double loadedCores, double idleCores)
    {
        reading[Metrics.IdleCores] = idleCores;
        double share = loadedCores > 0 ? Math.Max(LeastShare, 1 - (idleCores / loadedCores)) : 1;
        foreach (Metric metric in Metrics.CpuOfLoad.Where(reading.ContainsKey))
            reading[metric] *= share;
    }
}
