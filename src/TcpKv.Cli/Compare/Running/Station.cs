using System.Net;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>Where a contender takes its turns: a process that the comparison started, or a target's address.</summary>
internal sealed class Station : IDisposable
{
    private static readonly TimeSpan RestPoll = TimeSpan.FromMilliseconds(15);
    private static readonly TimeSpan RestTimeout = TimeSpan.FromSeconds(3);

    private readonly Contender _contender;
    private readonly Rig _rig;
    private (Workload Workload, ILoadSession Session)? _load;
    private TimeSpan? _chargedUntil;

    private Station(Contender contender, Rig rig, ServerProcess? process, IPEndPoint endPoint)
    {
        _contender = contender;
        _rig = rig;
        Process = process;
        EndPoint = endPoint;
    }

    /// <summary>Null for a target, of which only the replies can be seen.</summary>
    public ServerProcess? Process { get; }

    public IPEndPoint EndPoint { get; }

    /// <summary>Whether its code has been compiled for this protocol already.</summary>
    public bool IsWarm { get; set; }

    /// <exception cref="ContenderException">The server didn't start.</exception>
    public static async Task<Station> OpenAsync(Contender contender, Trial trial, Rig rig, CancellationToken cancellation)
    {
        if (contender.Address is { } address)
        {
            // Most servers that are given as "localhost" listen on IPv4 alone.
            IPAddress[] found = await Dns.GetHostAddressesAsync(address.Host, cancellation);
            return new Station(contender, rig, null, new IPEndPoint(found.MinBy(candidate => candidate.AddressFamily)!, address.Port));
        }

        (ServerProcess process, IPEndPoint endPoint) = await rig.StartAsync(contender, trial, cancellation);
        return new Station(contender, rig, process, endPoint);
    }

    /// <summary>The connections of a workload: those of its last turn if they are still open, or else new ones.</summary>
    public async Task<ILoadSession> ConnectAsync(Workload workload, CancellationToken cancellation)
    {
        if (_load?.Workload != workload)
        {
            Disconnect();
            _load = (workload, await _rig.ConnectAsync(EndPoint, workload, cancellation));
            await RestAsync(cancellation);
        }

        return _load.Value.Session;
    }

    public void Disconnect()
    {
        _load?.Session.Dispose();
        _load = null;
        _chargedUntil = null;
    }

    /// <summary>Notes the end of a turn. What the server does from now on is work that it had put off.</summary>
    public void BeginDeferredWork() => _chargedUntil = Process?.CpuTime();

    /// <summary>The CPU time since its last turn on these connections: collections, and threads that spun before they slept.</summary>
    public TimeSpan TakeDeferredWork()
    {
        TimeSpan deferred = (_chargedUntil is null ? null : Process?.CpuTime() - _chargedUntil) ?? TimeSpan.Zero;
        _chargedUntil = null;
        return deferred;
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
