using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>The running servers. One that the next scenario needs too is kept, so that it is warmed up only once.</summary>
internal sealed class ServerPool(Testbed testbed) : IDisposable
{
    private readonly Dictionary<(string Name, string Command, LoadProtocol Protocol, bool UsesTls), ServerUnderTest> _open = [];

    /// <summary>Entrants with the same key share a server.</summary>
    public static (string, string, LoadProtocol, bool) KeyOf(Entrant entrant) =>
        (entrant.Contender.Name, entrant.Contender.ToString(), entrant.Trial.Protocol, entrant.Trial.UsesTls);

    public async Task<ServerUnderTest> GetAsync(Entrant entrant, CancellationToken cancellation)
    {
        if (!_open.TryGetValue(KeyOf(entrant), out ServerUnderTest? server))
            _open[KeyOf(entrant)] = server = await testbed.StartAsync(entrant.Contender, entrant.Trial, cancellation);
        return server;
    }

    /// <summary>A runtime sizes itself for the cores that it starts on, so other cores take new servers.</summary>
    public void MoveTo(CorePlan cores)
    {
        if (cores == testbed.Cores)
            return;

        KeepOnly([]);
        testbed.Use(cores);
    }

    public ServerUnderTest? Find(Entrant entrant) => _open.GetValueOrDefault(KeyOf(entrant));

    public void Close(Entrant entrant)
    {
        if (_open.Remove(KeyOf(entrant), out ServerUnderTest? server))
            server.Dispose();
    }

    /// <summary>Closes every connection, and stops the servers that these entrants don't use.</summary>
    public void KeepOnly(IEnumerable<Entrant> entrants)
    {
        foreach (ServerUnderTest server in _open.Values)
            server.Disconnect();
        foreach (var key in _open.Keys.Except(entrants.Select(KeyOf)).ToList())
        {
            _open[key].Dispose();
            _open.Remove(key);
        }
    }

    public void Dispose() => KeepOnly([]);
}
