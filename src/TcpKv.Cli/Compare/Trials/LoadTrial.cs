using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A workload of the tool's own load client, which checks every reply.</summary>
internal class LoadTrial(Workload workload) : Trial
{
    /// <summary>Up to this many connections stay open between turns, where the open-file limit has room for every contender's.</summary>
    private static readonly long MostKeptOpen = Math.Min(512, (KernelFiles.OpenFileLimit() ?? 10_000) / 32);

    public override string Description => workload.Describe() + ".";

    public override LoadProtocol Protocol => workload.Protocol;

    public override int Connections => workload.Connections;

    public override bool UsesTls => workload.Tls is not null;

    public override bool CanRunRemotely => true;

    public override bool SuitsShortTurns => Connections <= MostKeptOpen && workload is { Rate: null, ConnectRate: null, Protocol: not LoadProtocol.Ingest };

    public override async Task<Reading> RunAsync(Turn turn, CancellationToken cancellation)
    {
        ILoadSession session = await turn.Station.ConnectAsync(workload, cancellation);
        Reading reading = await MeasureAsync(session, turn, cancellation);

        // A target may close connections that idle through the others' turns.
        if (Connections > MostKeptOpen || turn.Station.Process is null)
            turn.Station.Disconnect();
        return reading;
    }

    protected virtual async Task<Reading> MeasureAsync(ILoadSession session, Turn turn, CancellationToken cancellation)
    {
        // The lead-in's requests caused their share of it, and they aren't counted.
        TimeSpan deferred = turn.Station.TakeDeferredWork() * (turn.Duration / (turn.LeadIn + turn.Duration));
        if (turn.LeadIn > TimeSpan.Zero && (await session.RunAsync(turn.LeadIn, cancellation)).DescribeErrors() is { } earlyErrors)
            throw new ContenderException(earlyErrors);

        CpuMeter meter = turn.NewMeter();
        meter.Start();
        LoadResult result = await session.RunAsync(turn.Duration, cancellation);
        meter.Stop();
        if (!turn.IsWarmUp)
            turn.Station.BeginDeferredWork();
        if (result.DescribeErrors() is { } errors)
            throw new ContenderException(errors);
        if (result.Requests == 0)
            throw new ContenderException("The server answered no request.");

        Reading reading = meter.AddTo(new Reading { [Metrics.Rate] = result.RequestsPerSecond }, result.Requests, deferred);
        foreach ((Metric metric, double percentile) in Metrics.Percentiles)
            reading[metric] = result.LatencyMicroseconds(percentile);
        reading[Metrics.Unserved] = result.UnservedClients;

        // The client may have fewer threads than cores, and it is the threads that run out.
        reading[Metrics.LoadBusy] = 100 * result.ClientBusy;
        return reading;
    }
}
