namespace TcpKv.Wire;

/// <summary>One part of a CoTCP message. Its payload points into the bytes that it was read from.</summary>
public readonly ref struct CoTcpPart
{
    internal CoTcpPart(uint id, byte code, bool hasMore, ReadOnlySpan<byte> payload)
    {
        Id = id;
        Code = code;
        HasMore = hasMore;
        Payload = payload;
    }

    /// <summary>The id that a request's parts and its reply's parts share.</summary>
    public uint Id { get; }

    /// <summary>A <see cref="CoTcpRequestCode"/> or <see cref="CoTcpReplyCode"/>, as sent: it may be neither.</summary>
    public byte Code { get; }

    /// <summary>Whether further parts with this id follow.</summary>
    public bool HasMore { get; }

    /// <summary>This part's share of the message's payload.</summary>
    public ReadOnlySpan<byte> Payload { get; }

    /// <summary>The bytes that the part takes on the wire.</summary>
    public int Length => CoTcpFrame.HeaderBytes + Payload.Length;
}
