using System.Diagnostics;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Storage.Store;
using static TcpKv.Services.Tests.Kv.KvBytes;
using static TcpKv.Services.Tests.Store.StoreText;

namespace TcpKv.Services.Tests.Kv;

public class KvServiceTests
{
    private static readonly (byte[] Frame, string Cause)[] Malformed =
    [
        ([0], "opcode"),
        ([3, 0, 2, 1, (byte)'k'], "opcode"),
        ("GET / HTTP/1.1\r\n\r\n"u8.ToArray(), "opcode"),
        ([2, 2, 1], "over 512"),
        ([1, 0xFF, 0xFF], "over 512"),
        ([1, 0, 0], "don't add up"),
        ([1, 0, 2, 5, (byte)'k'], "don't add up"),
        ([1, 0, 3, 1, (byte)'k', 0], "don't add up"),
        ([2, 0, 2, 1, (byte)'k'], "don't add up"),
        ([2, 0, 4, 1, (byte)'k', 2, 9], "don't add up"),
        ([2, 0, 5, 1, (byte)'k', 1, 9, 9], "don't add up"),
    ];

    [Theory, EveryContender]
    public void What_one_connection_writes_another_reads(string contender)
    {
        using var server = TestServer.Start(contender);
        Peer writer = server.Connect();
        Peer reader = server.Connect();
        foreach (int keyBytes in (int[])[0, 1, 255])
        {
            byte[] key = Bytes(keyBytes, 1);
            Assert.Equal(Response(""), reader.Ask(Read(key)));
            foreach (byte[] value in (byte[][])[Bytes(255, 2), [0], [], Bytes(255, 3)])
            {
                Assert.Equal(Response(value), writer.Ask(Write(key, value)));
                Assert.Equal(Response(value), reader.Ask(Read(key)));
            }
        }
    }

    [Theory, EveryContender]
    public void A_frame_in_the_six_writes_of_tseeps_client_is_answered_once_it_is_whole(string contender)
    {
        using var server = TestServer.Start(contender);
        Peer peer = server.Connect();

        // The opcode, the body's length, then a length and the bytes of each field.
        foreach (byte[] piece in (byte[][])[[2], [0, 12], [5], [.. "hello"u8], [5], [.. "world"u8]])
        {
            Assert.True(peer.IsSilentFor(TimeSpan.FromMilliseconds(10)));
            peer.Send(piece);
        }

        Assert.Equal(Response("world"), peer.ReceiveReply());
        peer.Trickle(Read("hello"));
        Assert.Equal(Response("world"), peer.ReceiveReply());
    }

    [Theory, EveryContender]
    public async Task A_long_pipeline_takes_effect_in_order_and_outlasts_a_half_close(string contender)
    {
        using var server = TestServer.Start(contender);
        Peer peer = server.Connect();
        string[] values = [.. Enumerable.Range(0, 5000).Select(number => $"{number}".PadRight(number % 256, '.'))];
        Task sending = Task.Run(() =>
        {
            peer.Send([.. values.SelectMany(value => (byte[])[.. Write("k", value), .. Read("k")])]);
            peer.HalfClose();
        });

        Assert.True(peer.ReceiveToEnd().AsSpan().SequenceEqual([.. values.SelectMany(value => (byte[])[.. Response(value), .. Response(value)])]));
        await sending;
    }

    [Theory, EveryContender]
    public void A_malformed_frame_gets_an_error_after_the_earlier_replies_and_changes_nothing(string contender)
    {
        using var server = TestServer.Start(contender);
        foreach ((byte[] frame, string cause) in Malformed)
        {
            Peer peer = server.Connect();
            peer.Send([.. Write("k", "good"), .. frame, .. Write("k", "late")]);

            Assert.Equal(Response("good"), peer.ReceiveReply());
            AssertError(cause, peer.ReceiveReply());
            Assert.Empty(peer.ReceiveToEnd());
            Assert.Equal(Response("good"), server.Connect().Ask(Read("k")));
            AssertError(cause, server.Connect().Ask(frame));
        }
    }

    [Theory, EveryContender]
    public void An_unfinished_write_has_no_effect(string contender)
    {
        using var server = TestServer.Start(contender);
        Peer peer = server.Connect();
        peer.Send(Write("k", "value").AsSpan(..^1));
        peer.HalfClose();

        Assert.Empty(peer.ReceiveToEnd());
        Assert.Equal(Response(""), server.Connect().Ask(Read("k")));
    }

    [Theory, EveryContender]
    public void A_request_that_cannot_be_served_gets_an_error_and_the_connection_goes_on(string contender)
    {
        using var server = TestServer.Start(contender, "--MaxMemoryMb", "1");
        var store = server.Services.GetRequiredService<KeyValueStore>();
        store.TryWrite("large"u8, new byte[256]);
        store.Fill(new byte[255]);
        Peer peer = server.Connect();
        peer.Send([.. Write(Key(-1), new byte[255]), .. Read("large"), .. Write(Key(0), Bytes(255, 1)), .. Read(Key(-1))]);

        AssertError("MaxMemoryMb", peer.ReceiveReply());
        AssertError("CoTCP", peer.ReceiveReply());
        Assert.Equal(Response(Bytes(255, 1)), peer.ReceiveReply());
        Assert.Equal(Response(""), peer.ReceiveReply());
    }

    [Theory, EveryContender]
    public void Delayed_requests_take_turns_and_outlast_a_half_close(string contender)
    {
        using var server = TestServer.Start(contender, "--ResponseDelayMs", "30");
        Peer peer = server.Connect();
        var clock = Stopwatch.StartNew();
        peer.Send([.. Write("k", "1"), .. Read("k"), .. Write("k", "2"), .. Read("k")]);
        peer.HalfClose();

        Assert.Equal([.. Response("1"), .. Response("1"), .. Response("2"), .. Response("2")], peer.ReceiveToEnd());
        Assert.InRange(clock.ElapsedMilliseconds, 4 * 30, long.MaxValue);
    }

    [Fact]
    public void Metrics_show_the_requests_and_the_size_of_the_store()
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--AdminPort", "0", "--MaxMemoryMb", "16");
        double emptyBytes = server.Metric("tcpkv_store_used_bytes");
        Peer peer = server.Connect();
        peer.Ask(Write("a", new string('v', 200)));
        peer.Send([.. Write("b", ""), .. Read("a")]);
        peer.Receive(2 + 202);

        Assert.Equal(3, server.Metric("tcpkv_requests_total"));
        Assert.Equal(2, server.Metric("tcpkv_store_keys"));
        Assert.InRange(server.Metric("tcpkv_store_used_bytes") - emptyBytes, 202, 300);
        Assert.InRange(server.Metric("tcpkv_store_capacity_bytes"), 15 * Mb, 16 * Mb);
        Assert.InRange(server.Metric("tcpkv_store_resident_bytes"), emptyBytes, Mb);
    }
}
