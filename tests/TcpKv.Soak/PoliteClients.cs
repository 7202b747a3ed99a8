using System.Buffers.Binary;
using System.Text;
using TcpKv.Wire;
using static TcpKv.Soak.Client;

namespace TcpKv.Soak;

/// <summary>Clients that keep to their protocol, and check every byte that comes back.</summary>
internal static class PoliteClients
{
    public static Client[] All { get; } =
    [
        new("KV", 10, Pipelines),
        new("KV", 30, HalfCloses),
        new("KV", 500, Trickles),
        new("CoTCP", 250, StoresLargeValue),
        new("Ingest", 250, Streams),
        new("Heartbeat", 40, Beats),
    ];

    private static void Pipelines(Peer peer)
    {
        for (int batch = 0; batch < 50; batch++, Thread.Sleep(40))
        {
            List<byte> requests = [], replies = [];
            for (int pairs = Random.Shared.Next(1, 64); pairs > 0; pairs--)
            {
                byte[] key = Encoding.ASCII.GetBytes($"pipelined{Random.Shared.Next(2000)}"), value = RandomBytes(KvFrame.MaxValueBytes);
                requests.AddRange([.. KvWrite(key, value), .. KvRead(key)]);
                replies.AddRange([.. KvResponse(value), .. KvResponse(value)]);
            }

            peer.Send([.. requests]);
            AssertBytes([.. replies], peer.Receive(replies.Count));
        }
    }

    private static void HalfCloses(Peer peer)
    {
        byte[] value = RandomBytes(KvFrame.MaxValueBytes);
        peer.Send(KvWrite("half"u8, value));
        peer.HalfClose();
        AssertBytes(KvResponse(value), peer.ReceiveToEnd());
    }

    private static void Trickles(Peer peer)
    {
        byte[] value = RandomBytes(16);
        peer.Trickle(KvWrite("slow"u8, value));
        AssertBytes(KvResponse(value), peer.Receive(KvResponse(value).Length));
    }

    private static void StoresLargeValue(Peer peer)
    {
        byte[] key = [3, .. "big"u8], value = RandomBytes(300_000);
        Assert.Empty(Call(peer, CoTcpRequestCode.Write, [.. key, .. value]));
        AssertBytes(value, Call(peer, CoTcpRequestCode.Read, key));
        AssertBytes(value, Call(peer, CoTcpRequestCode.Echo, value));
        Assert.Empty(Call(peer, CoTcpRequestCode.Delete, key));
    }

    private static void Streams(Peer peer)
    {
        int count = Random.Shared.Next(1, 200);
        peer.Send([.. Enumerable.Range(1, count).SelectMany(id => IngestMessage((ulong)id))]);
        peer.HalfClose();

        ulong covered = 0;
        foreach (byte[] frame in peer.ReceiveToEnd().Chunk(IngestFrame.AckBytes))
        {
            Assert.True(IngestFrame.TryParseAck(frame, out IngestAck ack));
            Assert.Equal(covered += ack.Skipped + 1, ack.Id);
        }

        Assert.Equal((ulong)count, covered);
    }

    private static void Beats(Peer peer)
    {
        peer.Send($"PUT / HTTP/1.1\r\nHost: soak\r\nDevice-Id: {Random.Shared.Next(500)}\r\nContent-Length: 0\r\n\r\n");
        Assert.StartsWith("HTTP/1.1 204 ", Encoding.ASCII.GetString(peer.ReceiveToEnd()));
    }

    private static byte[] Call(Peer peer, CoTcpRequestCode code, ReadOnlySpan<byte> payload)
    {
        uint id = (uint)Random.Shared.Next();
        for (; payload.Length > CoTcpFrame.MaxSentPayloadBytes; payload = payload[CoTcpFrame.MaxSentPayloadBytes..])
            peer.Send(CoTcpPart(id, code, payload[..CoTcpFrame.MaxSentPayloadBytes], hasMore: true));
        peer.Send(CoTcpPart(id, code, payload, hasMore: false));

        var reply = new List<byte>();
        CoTcpPart part;
        do
        {
            byte[] header = peer.Receive(6);
            byte[] frame = [.. header, .. peer.Receive(BinaryPrimitives.ReadUInt16BigEndian(header.AsSpan(4)))];
            CoTcpFrame.ParsePart(frame, out part);
            Assert.Equal((id, CoTcpReplyCode.Ok), (part.Id, (CoTcpReplyCode)part.Code));
            reply.AddRange(part.Payload);
        }
        while (part.HasMore);
        return [.. reply];
    }
}
