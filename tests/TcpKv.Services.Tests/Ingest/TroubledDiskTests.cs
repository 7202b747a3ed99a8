using System.Net;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Win32.SafeHandles;
using TcpKv.Storage.Log;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

public sealed class TroubledDiskTests : IDisposable
{
    private static readonly TimeSpan AWhile = TimeSpan.FromMilliseconds(100);

    private readonly TempFolder _folder = new();
    private readonly ManualResetEventSlim _diskRuns = new(initialState: true);
    private volatile bool _isDiskFull;
    private int _flushesBegun;

    private string LogPath => _folder.File("log");

    [Theory, EveryContender]
    public void No_ack_leaves_before_the_flush_and_other_services_go_on_meanwhile(string contender)
    {
        using TestServer server = Start(contender);
        Peer peer = server.Connect("Ingest");
        StallDiskOn(peer, Messages(0, 1));
        peer.HalfClose();

        AssertKvAnswers(server);
        Assert.True(peer.IsSilentFor(AWhile));

        _diskRuns.Set();
        Assert.Equal(Ack(0, 0), peer.ReceiveToEnd());
    }

    [Theory, EveryContender]
    public void What_arrives_during_one_flush_shares_the_next(string contender)
    {
        using TestServer server = Start(contender);
        Peer[] peers = [.. Enumerable.Range(0, 10).Select(_ => server.Connect("Ingest"))];
        StallDiskOn(server.Connect("Ingest"), Messages(0, 1));
        int flushesBefore = _flushesBegun;

        Array.ForEach(peers, peer => peer.Send(Messages(0, 1)));
        Wait.Until(() => server.Metric("tcpkv_requests_total") == 11, "the messages to be read");
        _diskRuns.Set();

        Assert.All(peers, peer => Assert.Equal(Ack(0, 0), peer.Receive(12)));
        // A message is counted just before it is queued, so the last one may miss the shared flush.
        Assert.InRange(_flushesBegun - flushesBefore, 1, 2);
    }

    [Theory, EveryContender]
    public async Task A_slow_disk_pauses_the_sender_and_loses_nothing(string contender)
    {
        const int Count = 1000;
        using TestServer server = Start(contender);
        Peer peer = server.Connect("Ingest");
        StallDiskOn(peer, Messages(0, 1));

        Task sending = Task.Run(() =>
        {
            foreach (ulong id in Ids(1, Count))
                peer.Send(Message(id, new byte[4096]));
            peer.HalfClose();
        });
        Wait.Until(() => server.Metric("tcpkv_connections_paused") == 1, "the sender to be paused");
        Assert.InRange(server.Metric("tcpkv_requests_total"), 1, Count / 2);

        _diskRuns.Set();
        Assert.Equal(Count + 1UL, Covered(peer.ReceiveToEnd()));
        Assert.Equal(Ids(0, Count + 1), Logs.Read(LogPath).Ids);
        await sending;
    }

    [Theory, EveryContender]
    public async Task A_failed_flush_acknowledges_nothing_more_closes_every_sender_and_fails_readiness(string contender)
    {
        using TestServer server = Start(contender);
        Peer sender = server.Connect("Ingest"), idle = server.Connect("Ingest");
        sender.Deliver(0, 3);

        _isDiskFull = true;
        sender.Send(Messages(3, 3));

        Assert.Empty(sender.ReceiveToEnd());
        Assert.Empty(idle.ReceiveToEnd());
        _isDiskFull = false;
        Assert.Empty(server.Connect("Ingest").ReceiveToEnd());
        using HttpResponseMessage ready = await server.Admin.GetAsync("/readyz"), alive = await server.Admin.GetAsync("/healthz");
        Assert.Equal((HttpStatusCode.ServiceUnavailable, HttpStatusCode.OK), (ready.StatusCode, alive.StatusCode));
        Assert.Contains("No space left", await ready.Content.ReadAsStringAsync());
        Assert.Contains("No space left", server.Log);
        Assert.Equal(1, server.Metric("tcpkv_ingest_log_failed"));
        Assert.Equal(Ids(0, 3), Logs.Read(LogPath).Ids);
        AssertKvAnswers(server);
    }

    [Theory, EveryContender]
    public void A_failure_also_closes_a_sender_that_was_paused(string contender)
    {
        using TestServer server = Start(contender);
        Peer peer = server.Connect("Ingest");
        StallDiskOn(peer, Messages(0, 1));
        peer.Send([.. Message(1, new byte[40_000]), .. Message(2, new byte[40_000])]);
        Wait.Until(() => server.Metric("tcpkv_requests_total") == 3, "the messages to be read");

        _isDiskFull = true;
        _diskRuns.Set();

        Assert.Empty(peer.ReceiveToEnd());
    }

    public void Dispose()
    {
        _diskRuns.Set();
        _folder.Dispose();
    }

    private static void AssertKvAnswers(TestServer server)
    {
        Peer peer = server.Connect();
        peer.Send([1, 0, 2, 1, (byte)'k']);
        Assert.Equal([3, 0], peer.Receive(2));
    }

    private TestServer Start(string contender) => TestServer.Start(
        contender,
        services => services.AddSingleton(new IngestLogOptions(LogPath) { BatchBytes = 64 * 1024, Flush = Flush }),
        "--IngestPort", "0", "--IngestLog", LogPath, "--AdminPort", "0");

    private void StallDiskOn(Peer peer, byte[] messages)
    {
        int before = _flushesBegun;
        _diskRuns.Reset();
        peer.Send(messages);
        Wait.Until(() => Volatile.Read(ref _flushesBegun) > before, "the flush to begin");
    }

    private void Flush(SafeFileHandle file)
    {
        Interlocked.Increment(ref _flushesBegun);
        _diskRuns.Wait();
        if (_isDiskFull)
            throw new IOException("No space left on device");
    }
}
