using System.Buffers.Binary;
using System.Text;
using System.Text.Unicode;
using TcpKv.Engine;

namespace Mqtt;

/// <summary>Each packet's first byte: its type, and the flags that the type must have.</summary>
internal static class Packet
{
    public const byte Connect = 0x10, ConnAck = 0x20, Publish = 0x30, PubAck = 0x40, Subscribe = 0x82, SubAck = 0x90;
    public const byte Unsubscribe = 0xA2, UnsubAck = 0xB0, PingReq = 0xC0, PingResp = 0xD0, Disconnect = 0xE0;

    /// <summary>That byte, a length, and a body. A handler sees the first and the last, joined.</summary>
    public static readonly Framing Framing = Framing.Varint(offset: 1, maxLengthBytes: 4);

    public static void Require(bool rule)
    {
        if (!rule) throw new InvalidDataException("The client broke the protocol.");
    }
}

internal sealed record Message(string Topic, ReadOnlyMemory<byte> Payload, int Qos)
{
    public byte[] ToPublish(int qos, ushort id)
    {
        byte[] topic = Encoding.UTF8.GetBytes(Topic);
        byte[] idField = qos == 0 ? [] : Number(id);
        return Packet.Framing.ToFrame(
            [(byte)(Packet.Publish | qos << 1), .. Number(topic.Length), .. topic, .. idField, .. Payload.Span]);
    }

    private static byte[] Number(int value) => [(byte)(value >> 8), (byte)value];
}

/// <summary>Takes the fields of a packet in order.</summary>
internal struct PacketReader(ReadOnlyMemory<byte> packet)
{
    public ReadOnlyMemory<byte> Rest { get; private set; } = packet;

    public ReadOnlyMemory<byte> Bytes(int count)
    {
        Packet.Require(count <= Rest.Length);
        ReadOnlyMemory<byte> bytes = Rest[..count];
        Rest = Rest[count..];
        return bytes;
    }

    public byte Byte() => Bytes(1).Span[0];

    public ushort Number() => BinaryPrimitives.ReadUInt16BigEndian(Bytes(2).Span);

    public ReadOnlyMemory<byte> Binary() => Bytes(Number());

    public string Text()
    {
        ReadOnlySpan<byte> text = Binary().Span;
        Packet.Require(Utf8.IsValid(text) && !text.Contains((byte)0));
        return Encoding.UTF8.GetString(text);
    }

    public string Topic()
    {
        string topic = Text();
        Packet.Require(Topics.IsName(topic));
        return topic;
    }
}
