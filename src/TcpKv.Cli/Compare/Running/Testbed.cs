using System.Net;
using TcpKv.Cli.Load;
using TcpKv.Client;

namespace TcpKv.Cli.Compare;

/// <summary>Where a comparison's servers run, and where its load comes from.</summary>
/// <param name="address">What the servers listen on.</param>
/// <param name="startTimeout">How long a user's program may take to listen.</param>
internal sealed class Testbed(IPAddress address, TimeSpan startTimeout) : IDisposable
{
    private readonly List<LoadLink> _links = [];
    private ThrowawayCertificate? _certificate;

    /// <summary>How this machine's processors are shared out just now.</summary>
    public CorePlan Cores { get; private set; } = CorePlan.Shared;

    public bool IsRemote => _links.Count > 0;

    public ThrowawayCertificate Certificate => _certificate ??= new ThrowawayCertificate();

    /// <summary>Moves this process to the load's cores. Servers that are running stay where they are.</summary>
    public void Use(CorePlan cores)
    {
        Cores.Unpin();
        Cores = cores;
        Cores.PinLoad();
    }

    public async Task AddLinkAsync(string command, string tool, CancellationToken cancellation) =>
        _links.Add(await LoadLink.OpenAsync(command, tool, cancellation));

    /// <exception cref="ContenderException">The server didn't start.</exception>
    public async Task<ServerUnderTest> StartAsync(Contender contender, Trial trial, CancellationToken cancellation)
    {
        if (contender.Address is { } target)
        {
            // Most servers that are given as "localhost" listen on IPv4 alone.
            IPAddress[] found = await Dns.GetHostAddressesAsync(target.Host, cancellation);
            return new ServerUnderTest(contender, this, null, new IPEndPoint(found.MinBy(candidate => candidate.AddressFamily)!, target.Port));
        }

        // In a server that is measured from new, the compiler's memory would count as its connections'.
        contender = contender with { OptimizesPromptly = !trial.NeedsNewServer };
        if (contender.App is not null)
            return await StartAppAsync(contender, trial.UsesTls, cancellation);

        string[] options = ["--Address", $"{address}", .. trial.UsesTls ? Certificate.ServerOptions : []];
        ServerProcess process = await ServerProcess.StartAsync(contender, trial.Protocol, options, Cores, cancellation);
        return new ServerUnderTest(contender, this, process, process.EndPoint);
    }

    public async Task<ServerUnderTest> StartAppAsync(Contender contender, bool usesTls, CancellationToken cancellation)
    {
        var ports = new AppPorts(address, contender.App!.Words);
        (ServerProcess process, IPEndPoint endPoint) = await new AppStarter(contender, ports, usesTls ? Certificate : null).StartAsync(Cores, startTimeout, cancellation);
        return new ServerUnderTest(contender, this, process, endPoint) { Ports = ports };
    }

    public async Task<ILoadSession> ConnectAsync(IPEndPoint server, Workload workload, CancellationToken cancellation)
    {
        var where = new ServerAddress(server.Address.ToString(), server.Port);
        return IsRemote
            ? await RemoteSession.OpenAsync(_links, where, workload, cancellation)
            : await LoadSession.OpenAsync(where, workload, cancellation);
    }

    public void Dispose()
    {
        _links.ForEach(link => link.Dispose());
        _certificate?.Dispose();
    }
}
