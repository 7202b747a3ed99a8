using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>What a TLS connection costs a server while it does nothing.</summary>
internal sealed class IdleTlsTrial(Workload workload, int connections) : Trial
{
    /// <summary>These come first and aren't counted: they make the server load its code and fill its pools.</summary>
    private const int Forerunners = 200;

    /// <summary>Few enough at a time that the growth is from connections that stay, not from handshakes that overlap.</summary>
    private const int Wave = 50;

    public override string Description =>
        $"The growth of a new server's resident memory as it gains {Wording.Count(connections, "TLS connection")}, each idle after a write.";

    public override int Connections => Forerunners + connections;

    public override bool NeedsNewServer => true;

    public override bool UsesTls => true;

    public override bool CanRunRemotely => true;

    public override double EstimateSeconds(double sliceSeconds) => 0.6 + (Connections / 500.0);

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        List<ILoadSession> waves = [];
        try
        {
            ServerSample before = await GrowAsync(Forerunners);
            ServerSample after = await GrowAsync(connections);
            return new Reading
            {
                [IdleTrial.Bytes] = Math.Round(Math.Max(0, after.ResidentBytes - before.ResidentBytes) / (double)connections),
                [Metrics.Memory] = after.ResidentBytes / 1e6,
            };
        }
        finally
        {
            waves.ForEach(wave => wave.Dispose());
        }

        async Task<ServerSample> GrowAsync(int count)
        {
            for (int left = count; left > 0; left -= Wave)
            {
                Workload wave = workload with { Connections = Math.Min(left, Wave), Keys = 1, ReadShare = 0, Rate = null, Workers = null };
                waves.Add(await slice.Testbed.ConnectAsync(slice.Server.EndPoint, wave, cancellation));
                if ((await waves[^1].RunAsync(TimeSpan.FromTicks(1), cancellation)).DescribeErrors() is { } errors)
                    throw new ContenderException(errors);
            }
            await slice.Server.RestAsync(cancellation);
            return slice.Server.Process!.Sample();
        }
    }
}
