using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A workload of the tool's own load client, which checks every reply.</summary>
internal class LoadTrial(Workload workload) : Trial
{
    /// <summary>Up to this many connections stay open between slices, where the open-file limit has room for every contender's.</summary>
    private static readonly long MostKeptOpen = Math.Min(512, (KernelFiles.OpenFileLimit() ?? 10_000) / 32);

    public override string Description => workload.Describe() + ".";

    public override LoadProtocol Protocol => workload.Protocol;

    public override int Connections => workload.Connections;

    public override bool UsesTls => workload.Tls is not null;

    public override bool CanRunRemotely => true;

    public override bool SuitsShortSlices => Connections <= MostKeptOpen && workload is { Rate: null, ConnectRate: null, Protocol: not LoadProtocol.Ingest };

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        // At a low rate the runtime would take minutes to see which code is hot.
        Workload load = slice.IsWarmUp ? workload with { Rate = null } : workload;
        try
        {
            Reading reading = await MeasureAsync(await slice.Server.ConnectAsync(load, cancellation), slice, cancellation);

            // A target may close connections that idle through the others' slices.
            if (Connections > MostKeptOpen || slice.Server.Process is null)
                slice.Server.Disconnect();
            return reading;
        }
        catch (Exception error) when (workload.Script is not null && error is ContenderException or CliException)
        {
            // A mismatch quotes the bytes, which may be those of a login.
            throw new ContenderException("The script didn't get the replies that it expects.", error.Message);
        }
    }

    protected virtual async Task<Reading> MeasureAsync(ILoadSession session, Slice slice, CancellationToken cancellation)
    {
        // The lead-in's requests caused a share of the deferred work, and that share is left out as they are.
        TimeSpan deferred = slice.Server.TakeDeferredWork() * (slice.Duration / (slice.LeadIn + slice.Duration));
        if (slice.LeadIn > TimeSpan.Zero)
            RequireNoFault(await session.RunAsync(slice.LeadIn, cancellation), slice);

        CpuMeter meter = slice.NewMeter();
        slice.Windows.ForEach(window => window.Start());
        meter.Start();
        LoadResult result = await session.RunAsync(slice.Duration, cancellation);
        meter.Stop();
        slice.Windows.ForEach(window => window.Stop());

        // What a server does between its slices is no cost of its requests under a fixed rate, or if it has background work.
        if (!slice.IsWarmUp && workload.Rate is null && slice.Windows is [])
            slice.Server.BeginDeferredWork();
        RequireNoFault(result, slice);
        if (result.Requests + result.ErrorTotal == 0)
            throw new ContenderException("The server answered no request.");

        slice.OnMeasured?.Invoke(result);
        Reading reading = meter.AddTo(new Reading { [Metrics.Rate] = result.RequestsPerSecond }, result.Requests + result.ErrorTotal, deferred);

        // A slow last reply lengthens the slice, but not the time in which the requests came.
        if (workload.Rate is not null && reading.TryGetValue(Metrics.CpuPerRequest, out double cost))
            reading[Metrics.Cores] = cost * (result.Requests + result.ErrorTotal) / slice.Duration.TotalMicroseconds;
        reading[Metrics.Unserved] = result.UnservedClients;

        // The client may have fewer threads than cores, and it is the threads that run out.
        reading[Metrics.LoadBusy] = 100 * result.ClientBusy;
        return reading.WithLatency(result.Latency);
    }

    private void RequireNoFault(LoadResult result, Slice slice)
    {
        // A server may rightly shed the warm-up's load, which is more than the rate that was asked for.
        bool allowsErrors = workload.MaxErrorPercent > 0 || (slice.IsWarmUp && workload is { Rate: not null, Http: not null });
        if (result.DescribeErrors() is { } errors && !(allowsErrors && result.HasOnlyFailedRequests))
            throw new ContenderException(errors);
    }
}
