using System.Collections.Concurrent;
using System.Diagnostics;

namespace TcpKv.Soak;

internal sealed record Verdict(string Contender, bool Passed, string Details);

/// <summary>Soaks one server in rounds. After each round the clients leave, and what the server still holds is read.</summary>
internal static class SoakRun
{
    private const int Rounds = 10;
    private const double BytesPerMb = 1024 * 1024;

    /// <summary>The first rounds fill pools, the store and the JIT's code heap.</summary>
    private const int WarmUpRounds = 3;

    /// <summary>Resident memory moves by a few MB with the GC's phase.</summary>
    private const double ToleratedGrowthMb = 8;

    /// <summary>The admin connection, and a descriptor that the runtime has open for a moment.</summary>
    private const int ToleratedDescriptors = 2;

    public static Task<T> OnOwnThread<T>(Func<T> work) =>
        Task.Factory.StartNew(work, CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);

    public static Verdict Run(string contender, TimeSpan duration)
    {
        try
        {
            return Soak(contender, duration);
        }
        catch (Exception error)
        {
            return new Verdict(contender, Passed: false, error.ToString());
        }
    }

    private static Verdict Soak(string contender, TimeSpan duration)
    {
        using var folder = new TempFolder();
        using var server = ServerProcess.Start(
            contender, "--CoTcpPort", "0", "--IngestPort", "0", "--HeartbeatPort", "0", "--AdminPort", "0", "--IngestLog", folder.File("ingest.log"),
            "--IdleTimeoutSeconds", "6", "--FrameTimeoutSeconds", "5", "--SendTimeoutSeconds", "4");
        Client[] clients = [.. PoliteClients.All, .. RudeClients.All];
        var failures = new ConcurrentQueue<string>();
        var samples = new List<Sample>();
        long visits = 0;

        var clock = Stopwatch.StartNew();
        for (int round = 1; round <= Rounds && failures.IsEmpty; round++)
        {
            TimeSpan end = duration * round / Rounds;
            Task<long>[] running = [.. clients.Select(client => OnOwnThread(() => Repeat(client, server, () => clock.Elapsed < end, failures)))];
            Crowd.Visit(server.EndPoint("CoTCP"));
            visits += running.Sum(client => client.Result);
            Wait.Until(() => server.Metric("tcpkv_connections_open") == 0, "every connection to be released");

            Wait.Until(() => server.Metric("tcpkv_buffers_used_bytes") == 0, "every buffer to be given back");
            server.Process.Refresh();
            samples.Add(new Sample(server.Process.WorkingSet64 / BytesPerMb, server.Process.HandleCount));
            Console.WriteLine($"{contender,-20} round {round,2}: {samples[^1].ResidentMb,6:F1} MB ({Breakdown(server)}), {samples[^1].Descriptors} descriptors");
        }

        if (!failures.IsEmpty)
            return new Verdict(contender, Passed: false, $"{string.Join('\n', failures)}\nThe server's log:\n{server.Log}");

        double requests = server.Metric("tcpkv_requests_total");
        server.Terminate();
        Assert.Equal(0, server.WaitForExit());
        Assert.DoesNotContain(" fail: ", server.Log);
        return Judge(contender, samples, $"{visits:N0} connections, {requests:N0} requests, no wrong reply");
    }

    private static string Breakdown(RunningServer server) =>
        $"GC heap {server.Metric("dotnet_gc_last_collection_memory_committed_size_bytes") / BytesPerMb:F1}, store {server.Metric("tcpkv_store_resident_bytes") / BytesPerMb:F1}";

    private static Verdict Judge(string contender, List<Sample> samples, string work)
    {
        Sample early = Typical(samples.Skip(WarmUpRounds).Take(3)), late = Typical(samples.TakeLast(3));
        bool isFlat = late.ResidentMb - early.ResidentMb <= ToleratedGrowthMb && late.Descriptors - early.Descriptors <= ToleratedDescriptors;
        return new Verdict(
            contender, isFlat, $"{work}; memory {early.ResidentMb:F1} -> {late.ResidentMb:F1} MB, descriptors {early.Descriptors} -> {late.Descriptors}");

        static Sample Typical(IEnumerable<Sample> three) =>
            new(three.Select(sample => sample.ResidentMb).Order().ElementAt(1), three.Select(sample => sample.Descriptors).Order().ElementAt(1));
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

    private readonly record struct Sample(double ResidentMb, int Descriptors);
}
