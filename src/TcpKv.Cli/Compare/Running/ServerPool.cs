using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>The running servers. One that the next scenario needs too is kept, so that it is warmed up only once.</summary>
internal sealed class ServerPool(Testbed testbed) : IDisposable
{
    private readonly Dictionary<(string Name, string Command, LoadProtocol Protocol, bool UsesTls), ServerUnderTest> _open = [];

    /// <summary>Rows with the same key share a server.</summary>
    public static (string, string, LoadProtocol, bool) KeyOf(RowPlan row) =>
        (row.Contender.Name, row.Contender.ToString(), row.Trial.Protocol, row.Trial.UsesTls);

    public async Task<ServerUnderTest> GetAsync(RowPlan row, CancellationToken cancellation)
    {
        if (!_open.TryGetValue(KeyOf(row), out ServerUnderTest? server))
            _open[KeyOf(row)] = server = await testbed.StartAsync(row.Contender, row.Trial, cancellation);
        return server;
    }

    /// <summary>A runtime sizes itself for the cores that it starts on, so a move to other cores needs new servers.</summary>
    public void MoveTo(CorePlan cores)
    {
        if (cores == testbed.Cores)
            return;

        KeepOnly([]);
        testbed.Use(cores);
    }

    public ServerUnderTest? Find(RowPlan row) => _open.GetValueOrDefault(KeyOf(row));

    public void Close(RowPlan row)
    {
        if (_open.Remove(KeyOf(row), out ServerUnderTest? server))
            server.Dispose();
    }

    /// <summary>Closes every connection, and stops the servers that these rows don't use.</summary>
    public void KeepOnly(IEnumerable<RowPlan> rows)
    {
        foreach (ServerUnderTest server in _open.Values)
            server.Disconnect();
        foreach (var key in _open.Keys.Except(rows.Select(KeyOf)).ToList())
        {
            _open[key].Dispose();
            _open.Remove(key);
        }
    }

    public void Dispose() => KeepOnly([]);
}
