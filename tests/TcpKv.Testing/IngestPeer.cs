using System.Buffers.Binary;

namespace TcpKv.Testing;

/// <summary>The ingest protocol for tests, written apart from the product's frames. Ids count up, and each fixes its payload.</summary>
public static class IngestPeer
{
    private const int AckBytes = 12;

    public static byte[] PayloadOf(ulong id) => [.. Enumerable.Range(0, (int)(id % 23)).Select(at => (byte)(id + (ulong)at))];

    public static byte[] Header(ulong id, uint length)
    {
        byte[] header = new byte[12];
        BinaryPrimitives.WriteUInt64LittleEndian(header, id);
        BinaryPrimitives.WriteUInt32LittleEndian(header.AsSpan(8), length);
        return header;
    }

    public static byte[] Ack(ulong id, uint skipped) => Header(id, skipped);

    public static byte[] Message(ulong id, byte[] payload) => [.. Header(id, (uint)payload.Length), .. payload];

    public static IEnumerable<ulong> Ids(ulong first, int count) => Enumerable.Range(0, count).Select(at => first + (ulong)at);

    public static byte[] Messages(ulong first, int count) => [.. Ids(first, count).SelectMany(id => Message(id, PayloadOf(id)))];

    /// <summary>Checks that the acknowledgements go on from <paramref name="next"/> with no gap, and returns the id after the last covered.</summary>
    public static ulong Covered(ReadOnlySpan<byte> acks, ulong next = 0)
    {
        for (; !acks.IsEmpty; acks = acks[AckBytes..])
        {
            ulong id = BinaryPrimitives.ReadUInt64LittleEndian(acks);
            ulong expected = next + BinaryPrimitives.ReadUInt32LittleEndian(acks[8..]);
            next = id == expected ? id + 1 : throw new InvalidDataException($"An acknowledgement of id {id} adds up to {expected}.");
        }

        return next;
    }

    /// <summary>Sends messages and waits until all are acknowledged.</summary>
    public static void Deliver(this Peer peer, ulong first, int count)
    {
        peer.Send(Messages(first, count));
        for (ulong next = first; next != first + (ulong)count;)
            next = Covered(peer.Receive(AckBytes), next);
    }
}
