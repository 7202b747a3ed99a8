using System.Net.Sockets;
using TcpKv.Cli.Hold;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Compare;

/// <summary>One contender's slice in the scale suite: connect, hold, and a reconnect storm.</summary>
internal sealed class ScaleTrial(CompareRun run, ScalePlan plan, Contender contender, Entry entry, double holdSeconds)
{
    public static readonly Metric Held = new("heldConnections", "connections held", "", Better.Neither, "Held");
    public static readonly Metric ConnectTime = new("connectSeconds", "time to connect them all", "s", Better.Lower, "Connect");
    public static readonly Metric Cpu = new("serverCpuPercent", "server CPU", "% of a core", Better.Lower, "CPU");
    public static readonly Metric Bytes = new("residentBytesPerHeldConnection", "server memory per connection", "bytes", Better.Lower, "Memory each");
    public static readonly Metric KernelBytes = new("kernelBytesPerConnection", "kernel memory per connection", "bytes", Better.Neither, "Kernel each");
    public static readonly Metric StormTime = new("stormSeconds", "time to come back from a reconnect storm", "s", Better.Lower, "Storm");

    private static readonly TimeSpan CauseDelay = TimeSpan.FromSeconds(0.2);

    /// <summary>Time for the runtime to compile the servers' request path, which connecting alone doesn't give it.</summary>
    private TimeSpan SettleTime => TimeSpan.FromSeconds(run.Settings.NoWarmUp ? 0 : Math.Min(5, holdSeconds / 2));

    /// <summary>Fills the entry with the figures that were measured, and with the cause if a phase failed.</summary>
    public async Task RunAsync(CancellationToken cancellation)
    {
        var reading = new Reading();
        using var cluster = new ScaleCluster();
        try
        {
            await MeasureAsync(cluster, reading, cancellation);
        }
        catch (Exception error) when (error is ContenderException or IOException or SocketException)
        {
            // A Ctrl+C reaches the children first, and is no failure. A crash is the cause of what the clients saw.
            await Task.Delay(CauseDelay, cancellation);
            run.Fail(entry, cluster.Crash ?? error);
        }

        cancellation.ThrowIfCancellationRequested();
        run.Results.Declare(reading.Keys);
        if (reading.Count > 0)
            entry.Rounds.Add(reading.ByKey());
    }

    /// <summary>What the whole machine's kernel holds for sockets, their buffers and threads. NaN where it doesn't tell.</summary>
    private static double KernelMemory() =>
        Kilobytes("SUnreclaim") + Kilobytes("SReclaimable") + Kilobytes("KernelStack")
        + (KernelFiles.Numbers(KernelFiles.Field("/proc/net/sockstat", "TCP:")) is [.., long pages] ? pages * Environment.SystemPageSize : 0);

    private static double Kilobytes(string field) =>
        KernelFiles.Numbers(KernelFiles.Field("/proc/meminfo", field)) is [long kilobytes] ? kilobytes * 1024.0 : double.NaN;

    private static HoldResult WithoutErrors(HoldResult result) => result.Errors.Count == 0 ? result : throw new ContenderException(result.Problem()!);

    private async Task MeasureAsync(ScaleCluster cluster, Reading reading, CancellationToken cancellation)
    {
        run.Status($"{entry.Name}: starting {Count(plan.Pairs, "server")}");
        await cluster.StartAsync(contender, plan, holdSeconds, run.Cores, cancellation);
        (ServerSample empty, double kernelWhenEmpty) = (cluster.Sample(), KernelMemory());

        run.Status($"{entry.Name}: opening {Count(plan.Connections, "connection")}");
        HoldResult connected = WithoutErrors(await cluster.RunAsync(HoldPhase.Establish, cancellation));
        reading[Held] = connected.Established;
        reading[Metrics.Unserved] = plan.Connections - connected.Established;
        bool isComplete = connected.Established == plan.Connections;
        if (isComplete)
        {
            reading[ConnectTime] = connected.Seconds;
            await HoldAsync(cluster, reading, cancellation);
        }
        else
        {
            entry.Notes.Add($"It reached {Number(connected.Established)} connections, and its figures are for those. {WhyShort(cluster, connected)}");
        }

        ServerSample full = cluster.Sample();
        reading[Metrics.Threads] = full.Threads;
        reading[Metrics.Memory] = full.ResidentBytes / 1e6;
        reading[Bytes] = Math.Round(Math.Max(0, full.ResidentBytes - empty.ResidentBytes) / (double)connected.Established);
        reading[KernelBytes] = Math.Round(Math.Max(0, KernelMemory() - kernelWhenEmpty) / connected.Established);
        if (isComplete)
            await StormAsync(cluster, reading, cancellation);
    }

    private async Task HoldAsync(ScaleCluster cluster, Reading reading, CancellationToken cancellation)
    {
        run.Status($"{entry.Name}: holding {Count(plan.Connections, "connection")} for {Number(holdSeconds)} s");
        await Task.Delay(SettleTime, cancellation);
        (TimeSpan cpuBefore, long startedAt) = (cluster.Sample().CpuTime, Clock.Now);
        HoldResult held = WithoutErrors(await cluster.RunAsync(HoldPhase.Hold, cancellation));
        (TimeSpan cpu, double seconds) = (cluster.Sample().CpuTime - cpuBefore, Clock.ToSeconds(Clock.Now - startedAt));

        reading.WithLatency(held.Latency);
        reading[Metrics.Rate] = held.Operations / held.Seconds;
        reading[Cpu] = 100 * cpu.TotalSeconds / seconds;
        reading[Metrics.CpuPerRequest] = cpu.TotalMicroseconds / held.Operations;
        if (held.Missed > 0)
            entry.Notes.Add($"{Count(held.Missed, "operation")} fell due and could not be sent, so the rate was too high for this machine. Lower --Rate.");
    }

    private async Task StormAsync(ScaleCluster cluster, Reading reading, CancellationToken cancellation)
    {
        run.Status($"{entry.Name}: reconnect storm");
        HoldResult storm = WithoutErrors(await cluster.RunAsync(HoldPhase.Storm, cancellation));
        if (storm.Established == plan.Connections)
            reading[StormTime] = storm.Seconds;
        else
            entry.Notes.Add($"Only {Number(storm.Established)} connections came back after the storm. {WhyShort(cluster, storm)}");
    }

    private static string WhyShort(ScaleCluster cluster, HoldResult result) =>
        cluster.Refusal is { } refusal ? $"The server refused the rest: {refusal}." : $"The rest waited for {result.ConnectProblem}.";
}
