using System.Buffers.Binary;
using System.Text;
using TcpKv.Wire;

namespace TcpKv.Services.Tests.CoTcp;

internal sealed record Reply(uint Id, CoTcpReplyCode Code, byte[] Payload)
{
    public string Text => Encoding.UTF8.GetString(Payload);
}

/// <summary>CoTCP as a client sees it, written from the protocol's description and not with the code under test.</summary>
internal static class Messages
{
    public const byte Read = 1;
    public const byte Write = 2;
    public const byte Delete = 3;
    public const byte Echo = 4;
    public const int LargestPayload = 65534;

    public static byte[] Part(uint id, byte code, ReadOnlySpan<byte> payload, bool hasMore = false)
    {
        byte[] part = [0, 0, 0, 0, 0, 0, (byte)(hasMore ? code | 0x80 : code), .. payload];
        BinaryPrimitives.WriteUInt32BigEndian(part, id);
        BinaryPrimitives.WriteUInt16BigEndian(part.AsSpan(4), (ushort)(payload.Length + 1));
        return part;
    }

    public static byte[][] Parts(uint id, byte code, byte[] payload, int size = LargestPayload)
    {
        byte[][] chunks = payload.Length == 0 ? [[]] : [.. payload.Chunk(size)];
        return [.. chunks.Select((chunk, index) => Part(id, code, chunk, index < chunks.Length - 1))];
    }

    public static byte[] Message(uint id, byte code, byte[] payload) => Join(Parts(id, code, payload));

    public static byte[] Join(IEnumerable<byte[]> pieces)
    {
        using var all = new MemoryStream();
        foreach (byte[] piece in pieces)
            all.Write(piece);

        return all.ToArray();
    }

    public static byte[] Keyed(string key, ReadOnlySpan<byte> value = default) => [(byte)key.Length, .. Encoding.ASCII.GetBytes(key), .. value];

    public static byte[] Noise(int length, int seed = 1)
    {
        byte[] bytes = new byte[length];
        new Random(seed).NextBytes(bytes);
        return bytes;
    }

    public static Reply Ask(this Peer peer, byte code, byte[] payload, uint id = 0xFEEDC0DE)
    {
        peer.Send(Message(id, code, payload));
        Reply reply = peer.ReceiveReplies(1)[0];
        Assert.Equal(id, reply.Id);
        return reply;
    }

    /// <summary>The next whole replies, in the order in which they ended.</summary>
    public static List<Reply> ReceiveReplies(this Peer peer, int count) => [.. Decode(peer.Receive).Take(count)];

    public static List<Reply> Decode(byte[] stream)
    {
        using var reader = new BinaryReader(new MemoryStream(stream));
        return [.. Decode(reader.ReadBytes)];
    }

    private static IEnumerable<Reply> Decode(Func<int, byte[]> take)
    {
        var unfinished = new Dictionary<uint, (int Code, List<byte> Payload)>();
        while (take(7) is { Length: > 0 } header)
        {
            uint id = BinaryPrimitives.ReadUInt32BigEndian(header);
            int length = BinaryPrimitives.ReadUInt16BigEndian(header.AsSpan(4)) - 1;
            Assert.InRange(length, 0, 16 * 1024);
            unfinished.TryAdd(id, (header[6] & 0x7F, []));
            (int code, List<byte> payload) = unfinished[id];
            Assert.Equal(code, header[6] & 0x7F);
            payload.AddRange(take(length));
            if (header[6] < 0x80 && unfinished.Remove(id))
                yield return new Reply(id, (CoTcpReplyCode)code, [.. payload]);
        }
    }
}
