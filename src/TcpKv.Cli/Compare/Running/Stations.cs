using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>The running servers. One that the next scenario needs too is kept, so that it is warmed up only once.</summary>
internal sealed class Stations(Rig rig) : IDisposable
{
    private readonly Dictionary<(string Name, string Command, LoadProtocol Protocol, bool UsesTls), Station> _open = [];

    /// <summary>Entrants with the same key share a server.</summary>
    public static (string, string, LoadProtocol, bool) KeyOf(Entrant entrant) =>
        (entrant.Contender.Name, entrant.Contender.ToString(), entrant.Trial.Protocol, entrant.Trial.UsesTls);

    public async Task<Station> GetAsync(Entrant entrant, CancellationToken cancellation)
    {
        if (!_open.TryGetValue(KeyOf(entrant), out Station? station))
            _open[KeyOf(entrant)] = station = await Station.OpenAsync(entrant.Contender, entrant.Trial, rig, cancellation);
        return station;
    }

    public Station? Find(Entrant entrant) => _open.GetValueOrDefault(KeyOf(entrant));

    public void Close(Entrant entrant)
    {
        if (_open.Remove(KeyOf(entrant), out Station? station))
            station.Dispose();
    }

    /// <summary>Closes every connection, and stops the servers that these entrants don't use.</summary>
    public void KeepOnly(IEnumerable<Entrant> entrants)
    {
        foreach (Station station in _open.Values)
            station.Disconnect();
        foreach (var key in _open.Keys.Except(entrants.Select(KeyOf)).ToList())
        {
            _open[key].Dispose();
            _open.Remove(key);
        }
    }

    public void Dispose() => KeepOnly([]);
}
