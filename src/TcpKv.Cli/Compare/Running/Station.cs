using System.Net;
using TcpKv.Cli.Load;
using TcpKv.Client;

namespace TcpKv.Cli.Compare;

/// <summary>Where a contender takes its turns: a process that the comparison started, or a target's address.</summary>
internal sealed class Station : IDisposable
{
    private static readonly TimeSpan RestPoll = TimeSpan.FromMilliseconds(15);
    private static readonly TimeSpan RestTimeout = TimeSpan.FromSeconds(3);

    private readonly Contender _contender;
    private (Workload Workload, LoadSession Session)? _load;

    private Station(Contender contender, ServerProcess? process, IPEndPoint endPoint) =>
        (_contender, Process, EndPoint) = (contender, process, endPoint);

    /// <summary>Null for a target, of which only the replies can be seen.</summary>
    public ServerProcess? Process { get; }

    public IPEndPoint EndPoint { get; }

    /// <summary>Whether its code has been compiled for this protocol already.</summary>
    public bool IsWarm { get; set; }

    /// <exception cref="ContenderException">The server didn't start.</exception>
    public static async Task<Station> OpenAsync(Contender contender, LoadProtocol protocol, CorePlan cores, CancellationToken cancellation)
    {
        if (contender.Address is { } address)
        {
            // Most servers that are given as "localhost" listen on IPv4 alone.
            IPAddress[] found = await Dns.GetHostAddressesAsync(address.Host, cancellation);
            return new Station(contender, null, new IPEndPoint(found.MinBy(candidate => candidate.AddressFamily)!, address.Port));
        }

        string[] port = protocol == LoadProtocol.Kv ? [] : [$"--{protocol}Port", "0"];
        ServerProcess process = await ServerProcess.StartAsync(contender, port, cores, cancellation);
        return new Station(contender, process, process.EndPoint(protocol.ToString()));
    }

    /// <summary>The connections of a workload: those of its last turn if they are still open, or else new ones.</summary>
    public async Task<LoadSession> ConnectAsync(Workload workload, CancellationToken cancellation)
    {
        if (_load?.Workload != workload)
        {
            Disconnect();
            _load = (workload, await LoadSession.OpenAsync(new ServerAddress(EndPoint.Address.ToString(), EndPoint.Port), workload, cancellation));
            await RestAsync(cancellation);
        }

        return _load.Value.Session;
    }

    public void Disconnect()
    {
        _load?.Session.Dispose();
        _load = null;
    }

    /// <summary>Waits until the server has closed its connections and compiled its code, which would else slow the next turn.</summary>
    public async Task RestAsync(CancellationToken cancellation)
    {
        for (TimeSpan waited = default; !_contender.RunsAlone && waited < RestTimeout; waited += RestPoll)
        {
            if (await CpuShareAsync(RestPoll, cancellation) is not > 0.1)
                return;
        }
    }

    /// <summary>The share of one core that the server uses over the coming period.</summary>
    public async Task<double> CpuShareAsync(TimeSpan period, CancellationToken cancellation)
    {
        if (Process is null)
            return double.NaN;

        (TimeSpan before, long start) = (Process.CpuTime(), TimeProvider.System.GetTimestamp());
        await Task.Delay(period, cancellation);
        return (Process.CpuTime() - before) / TimeProvider.System.GetElapsedTime(start);
    }

    public void Dispose()
    {
        Disconnect();
        Process?.Dispose();
    }
}
