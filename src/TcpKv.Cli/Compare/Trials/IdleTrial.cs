using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>What a connection costs a server while it does nothing.</summary>
internal sealed class IdleTrial(int connections) : Trial
{
    public static readonly Metric Bytes = new("residentBytesPerConnection", "memory per idle connection", "bytes", Better.Lower, "Memory each");
    public static readonly Metric Threads = new("threadsPerConnection", "threads per idle connection", "", Better.Neither, "Threads each");

    /// <summary>These come first and aren't counted: they make the server load its code and fill its pools.</summary>
    private const int Forerunners = 500;

    /// <summary>Few enough at a time that the growth is from connections that stay, not from requests that overlap.</summary>
    private const int Wave = 16;

    private const int KeyBytes = 8;

    public override string Description =>
        $"The growth of a new server's resident memory as it goes from {Forerunners} to {Wording.Number(Connections)} connections, "
        + "each idle after a write and a read. The kernel's memory for sockets is not included.";

    public override int Connections => Forerunners + connections;

    public override bool NeedsNewServer => true;

    public override double EstimateSeconds(double sliceSeconds) => 0.6 + (Connections / 8000.0);

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        using var crowd = new Crowd(slice.Server.EndPoint, KeyBytes);
        if (await GrowAsync(crowd, Forerunners, slice.Server, cancellation) is not { } before
            || await GrowAsync(crowd, connections, slice.Server, cancellation) is not { } after)
        {
            return new Reading { [Metrics.Unserved] = Connections - crowd.Served };
        }

        return new Reading
        {
            [Bytes] = Math.Round(Math.Max(0, after.ResidentBytes - before.ResidentBytes) / (double)connections),
            [Threads] = Math.Round(Math.Max(0, after.Threads - before.Threads) / (double)connections, 2),
            [Metrics.Memory] = after.ResidentBytes / 1e6,
            [Metrics.Threads] = after.Threads,
            [Metrics.Unserved] = 0,
        };
    }

    /// <returns>Null if the server stopped serving.</returns>
    private static async Task<ServerSample?> GrowAsync(Crowd crowd, int count, ServerUnderTest server, CancellationToken cancellation)
    {
        for (int left = count; left > 0; left -= Wave)
        {
            if (await crowd.ArriveAsync(Math.Min(left, Wave), keys: 1, cancellation) > 0)
                return null;
        }

        await server.RestAsync(cancellation);
        return server.Process!.Sample();
    }
}
