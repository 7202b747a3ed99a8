using System.Net;
using TcpKv.Client;

namespace TcpKv.Cli.Load;

/// <summary>A workload's connections to one server. They are loaded in slices, and cost nothing in between.</summary>
internal sealed class LoadSession : ILoadSession
{
    private readonly LoadLoop[] _loops;

    private LoadSession(LoadLoop[] loops) => _loops = loops;

    /// <summary>The running slice's totals so far. Any thread may ask.</summary>
    public (long Requests, long Errors) Progress => (_loops.Sum(loop => loop.Tally.Answered), _loops.Sum(loop => loop.Tally.ErrorTotal));

    /// <summary>Writes the keys if the workload reads any, and opens its connections.</summary>
    /// <exception cref="CliException">The workload is invalid, a limit of this system is too low, or the server failed.</exception>
    public static async Task<LoadSession> OpenAsync(
        ServerAddress server, Workload workload, CancellationToken cancellation, Func<int, SocketSet>? createSockets = null)
    {
        if (workload.Problem() is { } problem)
            throw CliException.Usage(problem);
        SystemLimits limits = SystemLimits.Current;
        limits.RequireFiles(workload.Connections);
        limits.RequirePorts(workload.Connections, sourceAddresses: null);
        TlsClientOptions? tlsOptions = workload.Tls?.ToClientOptions(resumes: workload.Handshakes != Handshakes.Full);
        SocketAddress address = await PrepareAsync(server, workload, tlsOptions, cancellation);
        TlsHandshake? tls = tlsOptions is null ? null : new TlsHandshake(tlsOptions, server.Host);
        createSockets ??= SocketSet.Create;
        SocketSet CreateSockets(int slots) => tls is null ? createSockets(slots) : new TlsSocketSet(createSockets(slots), slots, _ => tls);

        // Busy connections are dealt out to the threads, so that each gets its share of the work.
        int threads = Math.Min(workload.Threads, workload.BusyConnections);
        var session = new LoadSession(
        [
            .. Enumerable.Range(0, workload.Connections).GroupBy(number => number / workload.BusyEvery % threads)
                .Select(numbers => new LoadLoop(workload, [.. numbers], address, CreateSockets(numbers.Count()))),
        ]);
        try
        {
            long startAt = Clock.Now;
            await session.OnEveryLoopAsync(loop => loop.Open(startAt, cancellation));
            cancellation.ThrowIfCancellationRequested();
            return session.Errors() is [_, ..] errors
                ? throw new CliException($"Cannot open {workload.Connections:N0} connections to {server}. {string.Join("; ", errors)}")
                : session;
        }
        catch
        {
            session.Dispose();
            throw;
        }
    }

    /// <summary>Makes requests for a time, and waits for the replies in flight. Cancelled, it gives what it has.</summary>
    public async Task<LoadResult> RunAsync(TimeSpan duration, CancellationToken cancellation)
    {
        foreach (LoadLoop loop in _loops)
            loop.Tally = new Tally();
        TimeSpan cpuBefore = Environment.CpuUsage.TotalTime;

        // The first thread to run sets the start for all, or the time to wake a thread would count as latency.
        var startAt = new Lazy<long>(() => Clock.Now);
        await OnEveryLoopAsync(loop => loop.Run(startAt.Value, startAt.Value + Clock.FromSeconds(duration.TotalSeconds), cancellation));
        TimeSpan cpu = Environment.CpuUsage.TotalTime - cpuBefore;

        var elapsed = TimeSpan.FromSeconds(Clock.ToSeconds(_loops.Max(loop => Math.Max(loop.StoppedAt, loop.Tally.LastAnsweredAt)) - startAt.Value));
        return new LoadResult
        {
            Requests = Progress.Requests,
            Elapsed = elapsed,
            Latency = Tally.Sum(_loops.Select(loop => loop.Tally.Latency)),
            Errors = Errors(),
            UnservedClients = _loops.Sum(loop => loop.Unserved),
            Missed = _loops.Sum(loop => loop.Tally.Missed),
            ClientBusy = cpu >= elapsed * _loops.Length ? 1 : cpu / (elapsed * _loops.Length),
        };
    }

    public void Dispose()
    {
        foreach (LoadLoop loop in _loops)
            loop.Dispose();
    }

    /// <summary>Finds which of the host's addresses answers, and fills the store through it.</summary>
    private static async Task<SocketAddress> PrepareAsync(ServerAddress server, Workload workload, TlsClientOptions? tls, CancellationToken cancellation)
    {
        var timeout = TimeSpan.FromSeconds(Math.Min(workload.TimeoutSeconds, TimeSpan.SecondsPerDay));
        var connector = new Connector(server, new KeyValueClientOptions { ConnectTimeout = timeout, Tls = tls });
        try
        {
            await using Stream stream = await connector.ConnectAsync(cancellation);
            if (workload.UsesStore && workload.ReadShare > 0)
                await StoreFiller.FillAsync(stream, workload, cancellation);
            return connector.RemoteEndPoint!.Serialize();
        }
        catch (TcpKvConnectionException error)
        {
            throw new CliException(error.Message);
        }
    }

    private List<ErrorCount> Errors() => ErrorCount.Merge(_loops.SelectMany(loop => loop.Tally.Errors));

    private Task OnEveryLoopAsync(Action<LoadLoop> work) => Task.WhenAll(_loops.Select(loop => LoopThreads.Shared.RunAsync(() => work(loop))));
}
