using System.Net.Sockets;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Storage.Store;
using TcpKv.Wire;
using static TcpKv.Services.Tests.CoTcp.Messages;

namespace TcpKv.Services.Tests.CoTcp;

/// <summary>CoTCP on real sockets, for what depends on how a model moves bytes and time.</summary>
public sealed class CoTcpServiceTests
{
    private const string CoTcp = "CoTCP";
    private const int LargeBytes = 6 << 20;

    [Theory, EveryContender]
    public void Operations_share_the_KV_store(string contender)
    {
        using TestServer server = Start(contender);
        Peer peer = server.Connect(CoTcp);
        Peer kv = server.Connect();

        Assert.Equal(CoTcpReplyCode.NotFound, peer.Ask(Read, Keyed("k")).Code);
        kv.Send([2, 0, 4, 1, (byte)'k', 1, (byte)'v']);
        kv.Receive(3);
        Assert.Equal("v", peer.Ask(Read, Keyed("k")).Text);

        Assert.Equal(CoTcpReplyCode.Ok, peer.Ask(Write, Keyed("k", "w"u8)).Code);
        kv.Send([1, 0, 2, 1, (byte)'k']);
        Assert.Equal([3, 1, (byte)'w'], kv.Receive(3));

        Assert.Equal(CoTcpReplyCode.Ok, peer.Ask(Delete, Keyed("k")).Code);
        Assert.Equal(CoTcpReplyCode.NotFound, peer.Ask(Delete, Keyed("k")).Code);
    }

    // One after another they would take 100 seconds, and the read would time out.
    [Theory, EveryContender]
    public void Delayed_requests_wait_side_by_side_and_outlive_a_half_close(string contender)
    {
        using TestServer server = Start(contender, "--ResponseDelayMs", "50");
        Peer peer = server.Connect(CoTcp);

        peer.Send(Join(Enumerable.Range(0, 2000).Select(id => Part((uint)id, Echo, BitConverter.GetBytes(id)))));
        peer.HalfClose();

        List<Reply> replies = Decode(peer.ReceiveToEnd());
        Assert.Equal(Enumerable.Range(0, 2000), replies.Select(reply => (int)reply.Id).Order());
        Assert.All(replies, reply => Assert.Equal(reply.Id, BitConverter.ToUInt32(reply.Payload)));
    }

    [Theory, EveryContender]
    public void A_small_reply_overtakes_a_large_one_which_stays_whole_though_it_is_overwritten_and_deleted(string contender)
    {
        byte[] large = Noise(LargeBytes);
        using TestServer server = StartForLargeValues(contender);
        Peer slow = BeginLargeRead(server, large);
        Peer other = server.Connect(CoTcp);

        slow.Send(Message(2, Write, Keyed("small", "x"u8)));
        Wait.Until(() => other.Ask(Read, Keyed("small")).Text == "x", "the small request to be read");
        other.Ask(Write, Keyed("large", new byte[LargeBytes]));
        other.Ask(Delete, Keyed("large"));

        List<Reply> replies = slow.ReceiveReplies(2);
        Assert.Equal([2u, 1u], replies.Select(reply => reply.Id));
        Assert.True(large.AsSpan().SequenceEqual(replies[1].Payload));
    }

    [Theory, EveryContender]
    public void A_large_request_is_read_while_a_large_reply_waits_for_the_client(string contender)
    {
        byte[] write = Message(2, Write, Keyed("large", new byte[LargeBytes]));
        byte[] readThenWrite = [.. Message(1, Read, Keyed("large")), .. write];
        using TestServer server = StartForLargeValues(contender);
        server.Connect(CoTcp).Ask(Write, Keyed("large", new byte[LargeBytes]));

        // In a blocking model this is a race between a connection's two threads, so it is tried several times.
        for (int round = 0; round < (contender == Contenders.ThreadPerConnection ? 5 : 1); round++)
        {
            using Peer peer = server.Connect(CoTcp);
            peer.Socket.SendBufferSize = 256 * 1024;
            peer.Send(readThenWrite);
            Assert.Equal([1u, 2u], peer.ReceiveReplies(2).Select(reply => reply.Id).Order());
        }
    }

    [Theory, EveryContender]
    public void A_client_that_vanishes_in_mid_reply_gives_the_deleted_value_back_to_the_store(string contender)
    {
        using TestServer server = StartForLargeValues(contender);
        var store = server.Services.GetRequiredService<KeyValueStore>();
        Peer slow = BeginLargeRead(server, new byte[LargeBytes]);
        server.Connect(CoTcp).Ask(Delete, Keyed("large"));
        Assert.True(store.DetachedBytes > LargeBytes && store.UsedBytes < LargeBytes);

        slow.Reset();

        Wait.Until(() => store.DetachedBytes == 0, "the value's pages to be freed");
    }

    [Theory, EveryContender]
    public async Task A_drain_finishes_a_large_reply(string contender)
    {
        using TestServer server = StartForLargeValues(contender);
        Peer slow = BeginLargeRead(server, new byte[LargeBytes]);

        Task stopped = server.StopAsync();

        Assert.Equal(LargeBytes, Assert.Single(Decode(slow.ReceiveToEnd())).Payload.Length);
        slow.Dispose();
        await stopped;
    }

    [Theory, EveryContender]
    public async Task A_client_that_sends_without_reading_is_paused_and_loses_nothing(string contender)
    {
        const int FarPastEveryBuffer = 1000;
        byte[] payload = Noise(200_000);
        using TestServer server = Start(contender);
        Peer peer = server.Connect(CoTcp);
        int sent = 0;
        bool isPaused = false;

        Task sending = Task.Run(() =>
        {
            for (; sent < FarPastEveryBuffer && !Volatile.Read(ref isPaused); sent++)
                peer.Send(Message((uint)sent, Echo, payload));
            peer.HalfClose();
        });
        Wait.Until(() => sending.IsCompleted || !peer.Socket.Poll(TimeSpan.FromMilliseconds(100), SelectMode.SelectWrite), "the server to stop reading");
        Volatile.Write(ref isPaused, true);

        List<Reply> replies = Decode(peer.ReceiveToEnd());
        await sending;
        Assert.InRange(sent, 1, FarPastEveryBuffer - 1);
        Assert.Equal(Enumerable.Range(0, sent), replies.Select(reply => (int)reply.Id).Order());
        Assert.All(replies, reply => Assert.True(payload.AsSpan().SequenceEqual(reply.Payload)));
    }

    [Theory, EveryContender]
    public void Body_length_0_gets_an_error_and_an_orderly_close_after_the_owed_replies(string contender)
    {
        using TestServer server = Start(contender, "--ResponseDelayMs", "10");
        Peer peer = server.Connect(CoTcp);

        peer.Send([.. Message(1, Echo, new byte[100_000]), 0, 0, 0, 2, 0, 0, .. Message(3, Echo, new byte[200_000])]);

        Assert.Equal([(1u, CoTcpReplyCode.Ok), (2u, CoTcpReplyCode.Error)], Decode(peer.ReceiveToEnd()).Select(reply => (reply.Id, reply.Code)).Order());
    }

    [Theory, EveryContender]
    public void A_late_reply_reaches_nobody(string contender)
    {
        using TestServer server = Start(contender, "--ResponseDelayMs", "100");
        var store = server.Services.GetRequiredService<KeyValueStore>();
        Peer[] gone = [.. Enumerable.Range(0, 10).Select(_ => server.Connect(CoTcp))];
        foreach ((int index, Peer peer) in gone.Index())
            peer.Send(Message(1, Write, Keyed($"key {index}")));
        Wait.Until(() => store.Count == gone.Length, "the requests to be read");

        Array.ForEach(gone, peer => peer.Reset());
        Peer[] newcomers = Array.ConvertAll(gone, _ => server.Connect(CoTcp));
        Array.ForEach(newcomers, peer => peer.Send(Message(2, Echo, [])));

        Assert.All(newcomers, peer => Assert.Equal(2u, peer.ReceiveReplies(1)[0].Id));
    }

    [Fact]
    public void A_message_in_parts_is_gathered_in_the_engines_bounded_pool()
    {
        using TestServer server = Start(Contenders.EventLoop);
        var pool = server.Services.GetRequiredService<Engine.TcpServer>().Context.Budget.SharedPool;
        byte[] pooled = pool.Rent(1 << 20);
        pool.Return(pooled);
        byte[] write = Keyed("k", Noise(1_000_000));

        Assert.Equal(CoTcpReplyCode.Ok, server.Connect(CoTcp).Ask(Write, write).Code);

        Assert.True(pooled.AsSpan().StartsWith(write));
    }

    private static TestServer Start(string contender, params string[] options) => TestServer.Start(contender, ["--CoTcpPort", "0", .. options]);

    private static TestServer StartForLargeValues(string contender) => Start(contender, "--MaxValueBytes", $"{LargeBytes}");

    /// <summary>A client whose reply, with id 1, has begun and can't end before it reads.</summary>
    private static Peer BeginLargeRead(TestServer server, byte[] value)
    {
        Peer peer = server.Connect(CoTcp);
        peer.Socket.ReceiveBufferSize = 256 * 1024;
        Assert.Equal(CoTcpReplyCode.Ok, peer.Ask(Write, Keyed("large", value)).Code);
        peer.Send(Message(1, Read, Keyed("large")));
        Assert.False(peer.IsSilentFor(Wait.Limit));
        return peer;
    }
}
