using System.Net;
using System.Net.Sockets;
using System.Security.Authentication;
using HdrHistogram;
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
    public static Task<LoadSession> OpenAsync(ServerAddress server, Workload workload, CancellationToken cancellation) =>
        OpenAsync(server, workload, SocketSet.Create, cancellation);

    public static async Task<LoadSession> OpenAsync(
        ServerAddress server, Workload workload, Func<int, SocketSet> createSockets, CancellationToken cancellation)
    {
        if (workload.Problem() is { } problem)
            throw CliException.Usage(problem);
        SystemLimits limits = SystemLimits.Current;
        limits.RequireFiles(workload.Connections);
        limits.RequirePorts(workload.Connections, sourceAddresses: null);
        TlsHandshake? tls = workload.Tls is null ? null : HandshakeFor(server, workload);
        SocketAddress address = await PrepareAsync(server, workload, tls, cancellation);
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
        LongHistogram latency = _loops[0].Tally.Latency;
        foreach (LoadLoop loop in _loops.Skip(1))
            latency.Add(loop.Tally.Latency);
        return new LoadResult
        {
            Requests = Progress.Requests,
            Elapsed = elapsed,
            Latency = latency,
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

    private static TlsHandshake HandshakeFor(ServerAddress server, Workload workload) =>
        new(workload.Tls!.ToClientOptions(resumes: workload.Handshakes != Handshakes.Full), server.Host);

    /// <summary>Finds which of the host's addresses answers, and fills the store through it.</summary>
    private static async Task<SocketAddress> PrepareAsync(ServerAddress server, Workload workload, TlsHandshake? tls, CancellationToken cancellation)
    {
        (Stream stream, EndPoint address) = await ConnectAsync(server, tls, TimeSpan.FromSeconds(workload.TimeoutSeconds), cancellation);
        await using (stream)
        {
            if (workload.UsesStore && workload.ReadShare > 0)
                await StoreFiller.FillAsync(stream, workload, cancellation);
        }
        return address.Serialize();
    }

    private static async Task<(Stream, EndPoint)> ConnectAsync(ServerAddress server, TlsHandshake? tls, TimeSpan timeout, CancellationToken cancellation)
    {
        using var limit = CancellationTokenSource.CreateLinkedTokenSource(cancellation);
        limit.CancelAfter(timeout);
        try
        {
            Socket socket = await Dialer.ConnectAsync(server, limit.Token);
            if (server.UnixSocketPath is null)
                socket.NoDelay = true;
            EndPoint address = socket.RemoteEndPoint!;
            var stream = new NetworkStream(socket, ownsSocket: true);
            return (tls is null ? stream : await tls.RunAsync(stream, limit.Token), address);
        }
        catch (OperationCanceledException) when (!cancellation.IsCancellationRequested)
        {
            throw new CliException($"Cannot connect to {server}: no answer within {timeout.TotalSeconds} s.");
        }
        catch (Exception error) when (error is SocketException or AuthenticationException or ArgumentException)
        {
            throw new CliException($"Cannot connect to {server}: {error.Message}");
        }
    }

    private List<ErrorCount> Errors() => ErrorCount.Merge(_loops.SelectMany(loop => loop.Tally.Errors));

    private Task OnEveryLoopAsync(Action<LoadLoop> work) => Task.WhenAll(_loops.Select(loop => LoopThreads.Shared.RunAsync(() => work(loop))));
}
