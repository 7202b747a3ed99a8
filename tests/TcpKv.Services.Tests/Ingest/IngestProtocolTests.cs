using System.Diagnostics;
using TcpKv.Services.Ingest;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

/// <summary>What a sender sees, which is the same with and without a log.</summary>
public abstract class IngestProtocolTests
{
    private const string AnHour = "3600000";

    [Theory, EveryContender]
    public void Acks_are_throttled_and_add_up(string contender)
    {
        using TestServer server = Start(contender, "--AckIntervalMs", "20");
        Peer peer = server.Connect("Ingest");
        var clock = Stopwatch.StartNew();

        for (ulong first = 0; first < 5000; first += 10)
            peer.Send(Messages(first, 10));
        peer.HalfClose();
        byte[] acks = peer.ReceiveToEnd();

        Assert.Equal(5000UL, Covered(acks));
        Assert.InRange(acks.Length / 12, 1, (clock.ElapsedMilliseconds / 20) + 1);
    }

    [Theory, EveryContender]
    public void A_lone_message_is_acknowledged_once_whatever_its_id(string contender)
    {
        using TestServer server = Start(contender);
        Peer peer = server.Connect("Ingest");

        foreach (ulong id in new[] { ulong.MaxValue, 5UL, 5UL })
        {
            peer.Trickle(Message(id, [1]));
            Assert.Equal(Ack(id, 0), peer.Receive(12));
        }

        peer.HalfClose();
        Assert.Empty(peer.ReceiveToEnd());
    }

    [Theory, EveryContender]
    public async Task With_no_interval_each_message_gets_its_own_ack(string contender)
    {
        const int Count = 2 * LoggingHandler.MaxWaitingIds;
        using TestServer server = Start(contender, "--AckIntervalMs", "0");
        Peer peer = server.Connect("Ingest");

        Task sending = Task.Run(() => peer.Send(Messages(0, Count)));

        Assert.True(peer.Receive(12 * Count).SequenceEqual([.. Ids(0, Count).SelectMany(id => Ack(id, 0))]));
        await sending;
    }

    [Theory, EveryContender]
    public void Half_close_gets_the_last_ack_at_once_and_none_for_an_unfinished_message(string contender)
    {
        using TestServer server = Start(contender, "--AckIntervalMs", AnHour);
        Peer peer = server.Connect("Ingest");

        peer.Send(Messages(0, 4).AsSpan(..^1));
        peer.HalfClose();

        Assert.Equal(Ack(2, 2), peer.ReceiveToEnd());
    }

    [Theory, EveryContender]
    public void A_payload_over_the_limit_is_refused_from_its_header_after_the_last_ack(string contender)
    {
        using TestServer server = Start(contender, "--AckIntervalMs", AnHour, "--MaxValueBytes", "300000");
        foreach (uint length in new[] { 300_001U, uint.MaxValue })
        {
            using Peer peer = server.Connect("Ingest");

            peer.Send([.. Message(0, new byte[300_000]), .. Messages(1, 1), .. Header(2, length)]);

            Assert.Equal(Ack(1, 1), peer.ReceiveToEnd());
        }
    }

    [Theory, EveryContender]
    public async Task A_drain_sends_the_last_ack(string contender)
    {
        using TestServer server = Start(contender, "--AckIntervalMs", AnHour, "--AdminPort", "0");
        Peer peer = server.Connect("Ingest");
        peer.Send(Messages(0, 100));
        Wait.Until(() => server.Metric("tcpkv_requests_total") == 100, "the messages to be counted");

        Task stopping = server.StopAsync();

        Assert.Equal(Ack(99, 99), peer.ReceiveToEnd());
        peer.Dispose();
        await stopping;
    }

    protected virtual TestServer Start(string contender, params string[] options) =>
        TestServer.Start(contender, ["--IngestPort", "0", .. options]);
}

public sealed class IngestWithoutLogTests : IngestProtocolTests
{
    [Fact]
    public void The_server_says_that_it_drops_the_messages()
    {
        using TestServer server = Start(Contenders.EventLoop);

        Assert.Contains("counted and dropped", server.Log);
    }

    [Fact]
    public void Unless_it_is_told_to_drop_them_the_server_refuses_to_start()
    {
        (int status, string output) = ServerProcess.Run(Contenders.EventLoop, "--IngestPort", "0");

        Assert.Equal(2, status);
        Assert.Contains("--IngestLog", output);
        Assert.Contains("--DiscardIngest true", output);
    }

    protected override TestServer Start(string contender, params string[] options) =>
        base.Start(contender, ["--DiscardIngest", "true", .. options]);
}

public sealed class IngestWithLogTests : IngestProtocolTests, IDisposable
{
    private readonly TempFolder _folder = new();

    [Theory, EveryContender]
    public void The_log_holds_each_acknowledged_message_with_its_sender_and_time(string contender)
    {
        using TestServer server = Start(contender, "--AdminPort", "0");
        Peer peer = server.Connect("Ingest");
        DateTime before = DateTime.UtcNow.AddMilliseconds(-1);

        peer.Deliver(0, 100);

        LogContent content = Logs.Read(_folder.File("log"));
        Assert.Equal(Ids(0, 100), content.Ids);
        Assert.All(content.Messages, message =>
        {
            Assert.Equal(PayloadOf(message.Id), message.Payload);
            Assert.Equal(peer.Socket.LocalEndPoint, message.Sender);
            Assert.InRange(message.ReceivedAt, before, DateTime.UtcNow);
        });
        Assert.Equal(content.TailOffset - 32, server.Metric("tcpkv_ingest_log_written_bytes_total"));
    }

    [Fact]
    public void A_log_outranks_DiscardIngest()
    {
        using TestServer server = Start(Contenders.EventLoop, "--DiscardIngest", "true");

        server.Connect("Ingest").Deliver(0, 3);

        Assert.Equal(Ids(0, 3), Logs.Read(_folder.File("log")).Ids);
    }

    public void Dispose() => _folder.Dispose();

    protected override TestServer Start(string contender, params string[] options) =>
        base.Start(contender, ["--IngestLog", _folder.File("log"), .. options]);
}
