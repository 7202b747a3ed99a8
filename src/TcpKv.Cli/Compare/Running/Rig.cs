using System.Net;
using TcpKv.Cli.Load;
using TcpKv.Client;

namespace TcpKv.Cli.Compare;

/// <summary>Where a comparison's servers run, and where its load comes from.</summary>
/// <param name="cores">How this machine's processors are shared out.</param>
/// <param name="address">What the servers listen on.</param>
/// <param name="startTimeout">How long a user's program may take to listen.</param>
internal sealed class Rig(CorePlan cores, IPAddress address, TimeSpan startTimeout) : IDisposable
{
    private readonly List<LoadLink> _links = [];
    private ThrowawayCertificate? _certificate;

    public CorePlan Cores => cores;

    public bool IsRemote => _links.Count > 0;

    public ThrowawayCertificate Certificate => _certificate ??= new ThrowawayCertificate();

    public async Task AddLinkAsync(string command, string tool, CancellationToken cancellation) =>
        _links.Add(await LoadLink.OpenAsync(command, tool, cancellation));

    /// <exception cref="ContenderException">The server didn't start.</exception>
    public async Task<(ServerProcess Process, IPEndPoint EndPoint)> StartAsync(Contender contender, Trial trial, CancellationToken cancellation)
    {
        // In a server that is measured from new, the compiler's memory would count as its connections'.
        contender = contender with { OptimizesPromptly = !trial.NeedsNewServer };
        if (contender.App is not null)
            return await StartAppAsync(contender, cancellation);

        string[] options = ["--Address", $"{address}", .. trial.UsesTls ? Certificate.ServerOptions : []];
        ServerProcess process = await ServerProcess.StartAsync(contender, trial.Protocol, options, cores, cancellation);
        return (process, process.EndPoint(trial.Protocol.ToString()));
    }

    public Task<(ServerProcess Process, IPEndPoint EndPoint)> StartAppAsync(Contender contender, CancellationToken cancellation) =>
        new AppStarter(contender, address, startTimeout).StartAsync(cores, cancellation);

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
