using System.Diagnostics;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>Shares out a stretch of the machine's CPU time among the server, the load client and everything else.</summary>
internal sealed class CpuMeter(ServerProcess? server, Testbed testbed)
{
    private Clocks _start;
    private Clocks _end;

    public void Start() => _start = Read();

    public void Stop() => _end = Read();

    /// <summary>Adds the costs of the requests that were served between <see cref="Start"/> and <see cref="Stop"/>.</summary>
    public Reading AddTo(Reading reading, long requests, TimeSpan deferred = default)
    {
        TimeSpan elapsed = Stopwatch.GetElapsedTime(_start.Timestamp, _end.Timestamp);
        TimeSpan serverTime = _end.Server - _start.Server;
        TimeSpan loadTime = _end.Load - _start.Load;
        reading[Metrics.LoadBusy] = 100 * (loadTime / elapsed) / testbed.Cores.LoadCount;
        if (server is null)
            return reading;

        ServerSample sample = server.Sample();
        reading[Metrics.CpuPerRequest] = (serverTime + deferred).TotalMicroseconds / requests;
        reading[Metrics.ServerBusy] = 100 * (serverTime / elapsed) / testbed.Cores.ServerCount;
        reading[Metrics.Memory] = sample.ResidentBytes / 1e6;
        reading[Metrics.Threads] = sample.Threads;
        if (testbed.IsRemote && _end.Interrupts - _start.Interrupts is { } interrupts)
            reading[Metrics.Interrupts] = interrupts.TotalMicroseconds / requests;
        if (_end.Machine - _start.Machine is { } machineTime)
            reading[Metrics.OtherLoad] = Math.Max(0, 100 * ((machineTime - serverTime - loadTime) / elapsed) / testbed.Cores.MachineCount);
        return reading;
    }

    // A load client that is a program of its own counts among the children, once it has ended.
    private Clocks Read() => new(
        KernelFiles.MachineCpuTime([.. testbed.Cores.Server, .. testbed.Cores.Load]),
        testbed.IsRemote ? KernelFiles.InterruptTime() : null,
        Environment.CpuUsage.TotalTime + (KernelFiles.EndedChildrenCpuTime() ?? default),
        server?.CpuTime() ?? default,
        Stopwatch.GetTimestamp());

    private readonly record struct Clocks(TimeSpan? Machine, TimeSpan? Interrupts, TimeSpan Load, TimeSpan Server, long Timestamp);
}
