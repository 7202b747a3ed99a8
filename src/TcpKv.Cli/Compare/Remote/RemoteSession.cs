using TcpKv.Cli.Load;
using TcpKv.Cli.Load.Remote;
using TcpKv.Client;

namespace TcpKv.Cli.Compare;

/// <summary>A workload that is shared out among load workers.</summary>
internal sealed class RemoteSession(IReadOnlyList<LoadLink> links) : ILoadSession
{
    private static int _lastId;

    private readonly int _id = Interlocked.Increment(ref _lastId);

    public static async Task<ILoadSession> OpenAsync(
        IReadOnlyList<LoadLink> links, ServerAddress server, Workload workload, CancellationToken cancellation)
    {
        List<Workload> shares = Share(workload, links.Count);
        var session = new RemoteSession([.. links.Take(shares.Count)]);
        try
        {
            await Task.WhenAll(links.Zip(shares, (link, share) => link.AskAsync(new LinkRequest(session._id, server.ToString(), share), cancellation)));
            return session;
        }
        catch
        {
            session.Dispose();
            throw;
        }
    }

    /// <summary>Each share has connections with numbers of its own, and its part of the rate and the workers.</summary>
    public static List<Workload> Share(Workload workload, int links)
    {
        int count = Math.Min(links, workload.BusyConnections);
        int PartOf(int total, int index) => (int)(((long)total * (index + 1) / count) - ((long)total * index / count));
        return
        [
            .. Enumerable.Range(0, count).Select(index => workload with
            {
                FirstConnection = (int)((long)workload.Connections * index / count),
                Connections = PartOf(workload.Connections, index),
                Workers = workload.Workers is { } workers ? PartOf(workers, index) : null,
                Rate = workload.Rate / count,
                ConnectRate = workload.ConnectRate is { } rate ? Math.Max(1, rate / count) : null,
            }),
        ];
    }

    public async Task<LoadResult> RunAsync(TimeSpan duration, CancellationToken cancellation)
    {
        LinkRequest request = new(_id, Duration: duration);
        LoadResult[] shares = await Task.WhenAll(links.Select(async link => (await link.AskAsync(request, cancellation))!));
        return new LoadResult
        {
            Requests = shares.Sum(share => share.Requests),
            Elapsed = shares.Max(share => share.Elapsed),
            Latency = Tally.Sum(shares.Select(share => share.Latency)),
            Errors = ErrorCount.Merge(shares.SelectMany(share => share.Errors)),
            UnservedClients = shares.Sum(share => share.UnservedClients),
            Missed = shares.Sum(share => share.Missed),
            ClientBusy = shares.Max(share => share.ClientBusy),
        };
    }

    public void Dispose()
    {
        foreach (LoadLink link in links)
            link.Tell(new LinkRequest(_id));
    }
}
