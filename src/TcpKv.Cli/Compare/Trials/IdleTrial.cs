using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>What a connection costs a server while it does nothing.</summary>
/// <param name="connections">The connections whose cost is measured.</param>
/// <param name="uncounted">These connections come first, to make the server load its code and fill its pools.</param>
/// <param name="wave">How many connections are opened at a time. They are so few that overlapping requests add nothing to the growth.</param>
internal class IdleTrial(int connections, int uncounted = 500, int wave = 16) : Trial
{
    public static readonly Metric Bytes = new("residentBytesPerConnection", "memory per idle connection", "bytes", Better.Lower, "Memory each");
    public static readonly Metric Threads = new("threadsPerConnection", "threads per idle connection", "", Better.Neither, "Threads each");

    private const int KeyBytes = 8;

    public override string Description =>
        $"The growth of a new server's resident memory as it goes from {uncounted} to {Wording.Number(Connections)} connections, "
        + "each idle after a write and a read. The kernel's memory for sockets is not included.";

    public override int Connections => uncounted + connections;

    public override bool NeedsNewServer => true;

    public override double EstimateSeconds(double sliceSeconds) => 0.6 + (Connections / (UsesTls ? 500.0 : 8000));

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        List<IDisposable> open = [];
        int served = 0;
        try
        {
            if (await GrowToAsync(uncounted) is not { } before || await GrowToAsync(Connections) is not { } after)
                return new Reading { [Metrics.Unserved] = Connections - served };

            return new Reading
            {
                [Bytes] = Math.Round(Math.Max(0, after.ResidentBytes - before.ResidentBytes) / (double)connections),
                [Threads] = Math.Round(Math.Max(0, after.Threads - before.Threads) / (double)connections, 2),
                [Metrics.Memory] = after.ResidentBytes / 1e6,
                [Metrics.Threads] = after.Threads,
                [Metrics.Unserved] = 0,
            };
        }
        finally
        {
            open.ForEach(clients => clients.Dispose());
        }

        // Gives null if the server stopped serving.
        async Task<ServerSample?> GrowToAsync(int total)
        {
            while (served < total)
            {
                int count = Math.Min(total - served, wave);
                int unserved = await OpenAsync(count, open, slice, cancellation);
                served += count - unserved;
                if (unserved > 0)
                    return null;
            }

            await slice.Server.WaitUntilIdleAsync(cancellation);
            return slice.Server.Process!.Sample();
        }
    }

    /// <summary>Adds connections to those that are open, and gives how many of them weren't served.</summary>
    protected virtual Task<int> OpenAsync(int count, List<IDisposable> open, Slice slice, CancellationToken cancellation)
    {
        var crowd = new Crowd(slice.Server.EndPoint, KeyBytes);
        open.Add(crowd);
        return crowd.ArriveAsync(count, keys: 1, cancellation);
    }
}
