using System.Diagnostics;
using System.Net.Sockets;
using System.Text;
using TcpKv.Wire;
using static TcpKv.Soak.Client;

namespace TcpKv.Soak;

/// <summary>Clients that crash, stall or send nonsense. Each leaves the server holding something that it must let go of.</summary>
internal static class RudeClients
{
    public static Client[] All { get; } =
    [
        new("KV", 30, ResetsAtOnce),
        new("KV", 50, ResetsWithRepliesOwed),
        new("KV", 50, SendsJunk),
        new("KV", 0, NeverReads),
        new("KV", 0, StallsInAFrame),
        new("KV", 0, SaysNothing),
        new("CoTCP", 150, AbandonsLargeMessages),
        new("Ingest", 250, ResetsBeforeItsAck),
        new("Heartbeat", 100, ForgetsItsId),
    ];

    private static void ResetsAtOnce(Peer peer) => peer.Reset();

    private static void ResetsWithRepliesOwed(Peer peer)
    {
        peer.Send(Repeated(KvWrite("reset"u8, new byte[200]), 20).AsSpan(..^Random.Shared.Next(200)));
        peer.Reset();
    }

    private static void SendsJunk(Peer peer)
    {
        byte[] value = RandomBytes(KvFrame.MaxValueBytes), response = KvResponse(value);
        peer.Send([.. KvWrite("junk"u8, value), 0xFF, .. RandomBytes(2000)]);
        AssertBytes(response, peer.Receive(response.Length));
        KvFrame.ParseReply(peer.ReceiveToEnd(), out KvReply last);
        Assert.True(last.IsError);
    }

    private static void NeverReads(Peer peer)
    {
        peer.Send(KvWrite("x"u8, new byte[KvFrame.MaxValueBytes]));
        byte[] reads = Repeated(KvRead("x"u8), 10_000);
        var clock = Stopwatch.StartNew();
        Assert.Throws<SocketException>(void () =>
        {
            while (true) peer.Send(reads);
        });

        // The error can't tell: the runtime reports a reset in the middle of a blocking send as a time-out.
        Assert.True(clock.Elapsed < Wait.Limit, "The server kept a client that doesn't read.");
    }

    private static void StallsInAFrame(Peer peer)
    {
        peer.Send(KvRead("stall"u8).AsSpan(..^1));
        Assert.True(peer.WaitUntilClosed());
    }

    private static void SaysNothing(Peer peer) => Assert.Empty(peer.ReceiveToEnd());

    private static void AbandonsLargeMessages(Peer peer)
    {
        byte[] payload = new byte[CoTcpFrame.MaxSentPayloadBytes];
        for (uint part = 0; part < 8; part++)
            peer.Send(CoTcpPart(id: part % 2, CoTcpRequestCode.Echo, payload, hasMore: part < 7));
        peer.Receive(1);
        peer.Reset();
    }

    private static void ResetsBeforeItsAck(Peer peer)
    {
        peer.Send(Repeated(IngestMessage(1), 50).AsSpan(..^1));
        peer.Reset();
    }

    private static void ForgetsItsId(Peer peer)
    {
        peer.Send("PUT / HTTP/1.1\r\nHost: soak\r\nContent-Length: 0\r\n\r\n");
        Assert.StartsWith("HTTP/1.1 400 ", Encoding.ASCII.GetString(peer.ReceiveToEnd()));
    }

    private static byte[] Repeated(byte[] frame, int times) => [.. Enumerable.Repeat(frame, times).SelectMany(bytes => bytes)];
}
