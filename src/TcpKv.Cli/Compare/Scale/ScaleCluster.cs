using System.Text.RegularExpressions;
using TcpKv.Cli.Hold;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Compare;

/// <summary>All the server and client processes of one contender, driven and read as if there were one of each.</summary>
internal sealed partial class ScaleCluster : IDisposable
{
    private readonly List<ServerProcess> _servers = [];
    private readonly List<HoldProcess> _clients = [];

    /// <summary>Why a server has ended; null while all of them run.</summary>
    public ContenderException? Crash => _servers.Find(server => server.HasExited)?.ExitFailure();

    /// <summary>The cause that a server's log gives for turning connections away, if any.</summary>
    public string? Refusal =>
        _servers.SelectMany(server => server.Log).Select(line => RefusalLine().Match(line)).LastOrDefault(match => match.Success)?.Groups[1].Value;

    public async Task StartAsync(Contender contender, ScalePlan plan, double holdSeconds, CorePlan cores, CancellationToken cancellation)
    {
        string[] ceiling = contender.Arguments.SequenceEqual(Contenders.ThreadPerConnection.Arguments)
            ? ["--MaxThreads", $"{ScalePlan.MaxThreads / plan.Pairs}"]
            : [];
        for (int pair = 0; pair < plan.Pairs; pair++)
        {
            _servers.Add(await ServerProcess.StartAsync(contender, LoadProtocol.Kv, ceiling, cores, cancellation));
            _clients.Add(new HoldProcess(["--Servers", $"{_servers[pair].EndPoint}", "--DurationSeconds", $"{holdSeconds}", .. plan.ClientArguments(pair)]));
        }

        await Task.WhenAll(_clients.Select(client => client.WaitUntilReadyAsync(cancellation)));
    }

    public async Task<HoldResult> RunAsync(HoldPhase phase, CancellationToken cancellation) =>
        HoldResult.Sum(await Task.WhenAll(_clients.Select(client => client.RunAsync(phase, cancellation))));

    public ServerSample Sample() => _servers.Select(server => server.Sample()).Aggregate((sum, next) =>
        new ServerSample(sum.CpuTime + next.CpuTime, sum.ResidentBytes + next.ResidentBytes, sum.Threads + next.Threads));

    public void Dispose()
    {
        _clients.ForEach(client => client.Dispose());
        _servers.ForEach(server => server.Dispose());
    }

    [GeneratedRegex(@"Refused a connection: (.+?)(?: \(\d+ more .*)?$")]
    private static partial Regex RefusalLine();
}
