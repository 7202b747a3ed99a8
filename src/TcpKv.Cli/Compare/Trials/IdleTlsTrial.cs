using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class IdleTlsTrial(Workload workload, int connections)
    : IdleTrial(connections, uncounted: Math.Min(connections, 200), wave: 50)
{
    public override string Description { get; } =
        $"The growth of a new server's resident memory as it gains {Wording.Count(connections, "TLS connection")}, each idle after a write.";

    public override bool UsesTls => true;

    public override bool CanRunRemotely => true;

    protected override async Task<int> OpenAsync(int count, List<IDisposable> open, Slice slice, CancellationToken cancellation)
    {
        Workload wave = workload with { Connections = count, Keys = 1, ReadShare = 0, Rate = null, Workers = null };
        ILoadSession session = await slice.Testbed.ConnectAsync(slice.Server.EndPoint, wave, cancellation);
        open.Add(session);
        LoadResult result = await session.RunAsync(TimeSpan.FromTicks(1), cancellation);
        return result.DescribeErrors() is { } errors ? throw new ContenderException(errors) : result.UnservedClients;
    }
}
