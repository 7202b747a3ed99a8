using System.Collections.Concurrent;
using System.Diagnostics;

namespace TcpKv.Soak;

internal sealed record SoakResult(string Contender, bool Passed, string Details);

/// <summary>Soaks one server in rounds. After each round the clients leave, and what the server still holds is read.</summary>
internal static class SoakRun
{
    /// <summary>Each server's heap is limited to this, as in a container. The crowd of each round would fill it twice over.</summary>
    public const int HeapMb = 256;

    private const int Rounds = 10;

    /// <summary>The first rounds fill the store, the table of devices and the JIT's code heap.</summary>
    private const int WarmUpRounds = 3;

    /// <summary>The runtime keeps a few buffers for each thread, and threads come and go.</summary>
    private const double ToleratedGrowthMb = 8;

    /// <summary>The bounds of our own pools add up to three sixteenths of the heap. The rest of this quarter is for the runtime's pool.</summary>
    private const double MaxPooledMb = HeapMb / 4;

    /// <summary>Recompiling code as it gets warm takes this much outside the heap, in steps, at any time in the run.</summary>
    private const double CompilerMb = 16;

    /// <summary>The admin connection, and a descriptor that the runtime has open for a moment.</summary>
    private const int ToleratedDescriptors = 2;

    public static Task<T> OnOwnThread<T>(Func<T> work) =>
        Task.Factory.StartNew(work, CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);

    public static SoakResult Run(string contender, TimeSpan duration)
    {
        try
        {
            return Soak(contender, duration);
        }
        catch (Exception error)
        {
            return new SoakResult(contender, Passed: false, error.ToString());
        }
    }

    private static SoakResult Soak(string contender, TimeSpan duration)
    {
        using var folder = new TempFolder();
        bool isApp = contender == TransportApp.Contender;
        using ServerProcess server = isApp ? ServerProcess.StartProgram("TcpKv.Soak", TransportApp.Started, TransportApp.Argument) : StartServer(contender, folder);
        Client[] clients = isApp ? WebClients.All : [.. PoliteClients.All, .. RudeClients.All];
        var failures = new ConcurrentQueue<string>();
        var samples = new List<Sample>();
        long visits = 0;

        var clock = Stopwatch.StartNew();
        for (int round = 1; round <= Rounds && failures.IsEmpty; round++)
        {
            TimeSpan end = duration * round / Rounds;
            Task<long>[] running = [.. clients.Select(client => OnOwnThread(() => Repeat(client, server, () => clock.Elapsed < end, failures)))];
            if (isApp) WebClients.VisitInCrowd(server.EndPoint("Web"));
            else Crowd.Visit(server.EndPoint("CoTCP"));
            visits += running.Sum(client => client.Result);
            Wait.Until(() => server.Metric("tcpkv_connections_open") == 0, "every connection to be released");

            Wait.Until(() => server.Metric("tcpkv_buffers_used_bytes") == 0, "every buffer to be given back");
            samples.Add(Sample.Take(server));
            Console.WriteLine($"{contender,-20} round {round,2}: {samples[^1]}; {samples[^1].Pools}");
        }

        if (!failures.IsEmpty)
            return new SoakResult(contender, Passed: false, $"{string.Join('\n', failures)}\nThe server's log:\n{server.Log}");

        server.Terminate();
        Assert.Equal(0, server.WaitForExit());
        Assert.DoesNotContain("fail: ", server.Log);
        return Evaluate(contender, samples, $"{visits:N0} connections, no wrong reply");
    }

    private static ServerProcess StartServer(string contender, TempFolder folder) => ServerProcess.Start(
        contender, "--CoTcpPort", "0", "--IngestPort", "0", "--HeartbeatPort", "0", "--AdminPort", "0", "--IngestLog", folder.File("ingest.log"),
        "--IdleTimeoutSeconds", "6", "--FrameTimeoutSeconds", "5", "--SendTimeoutSeconds", "4");

    private static SoakResult Evaluate(string contender, List<Sample> samples, string work)
    {
        Sample early = Sample.Median(samples.Skip(WarmUpRounds).Take(3)), late = Sample.Median(samples.TakeLast(3));
        bool isFlat = late.LiveMb - early.LiveMb <= ToleratedGrowthMb && late.NativeMb - early.NativeMb <= ToleratedGrowthMb + CompilerMb
            && late.Descriptors - early.Descriptors <= ToleratedDescriptors;
        double pooledMb = samples.Max(sample => sample.PooledMb);
        return new SoakResult(contender, isFlat && pooledMb <= MaxPooledMb, $"{work}; from {early} to {late}; at most {pooledMb:F1} MB in pools");
    }

    private static long Repeat(Client client, RunningServer server, Func<bool> hasTime, ConcurrentQueue<string> failures)
    {
        var endPoint = server.EndPoint(client.Listener);
        long visits = 0;
        try
        {
            do
            {
                using (var peer = new Peer(endPoint))
                    client.Visit(peer);
                visits++;
                Thread.Sleep(client.PauseMs);
            }
            while (hasTime() && failures.IsEmpty);
        }
        catch (Exception error)
        {
            failures.Enqueue($"{client.Visit.Method.Name}: {error}");
        }

        return visits;
    }
}
