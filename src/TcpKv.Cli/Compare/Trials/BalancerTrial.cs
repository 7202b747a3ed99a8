using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>How evenly a server spreads busy connections over its loops. Unlike the rate, that shows on any number of cores.</summary>
internal sealed class BalancerTrial(Workload workload) : LoadTrial(workload)
{
    public static readonly Metric BusiestLoop = new("busiestLoopPercent", "share of the work on one loop", "%", Better.Lower, "Busiest loop");

    private readonly double _connectSeconds = workload.Connections / workload.ConnectRate ?? 0;

    public override double EstimateSeconds(double sliceSeconds) => base.EstimateSeconds(sliceSeconds) + _connectSeconds;

    protected override async Task<Reading> MeasureAsync(ILoadSession session, Slice slice, CancellationToken cancellation)
    {
        ServerProcess server = slice.Server.Process!;
        Dictionary<int, TimeSpan> before = server.ThreadCpuTimes();
        Reading reading = await base.MeasureAsync(session, slice, cancellation);
        double[] spent = [.. server.ThreadCpuTimes().Select(thread => Math.Max(0, (thread.Value - before.GetValueOrDefault(thread.Key)).TotalSeconds))];
        reading[BusiestLoop] = 100 * spent.Max() / spent.Sum();

        // Placement is what is measured, so each round places its connections anew.
        slice.Server.Disconnect();
        return reading;
    }
}
