namespace TcpKv.Engine;

/// <summary>
/// How a stream is cut into frames, and how a reply is framed. A handler sees each frame's payload: the frame without
/// its header, length and trailer. A framing has no state, so all connections can share one.
/// Derive from it for a format that the ready-made ones don't cover.
/// </summary>
public abstract class Framing
{
    /// <summary>Lines that end in LF or CRLF. Replies end in LF.</summary>
    public static Framing Lines { get; } = new DelimiterFraming("\n"u8, dropsCarriageReturn: true);

    /// <summary>No framing, as in a relay: whatever has arrived is a frame, and replies are sent as they are.</summary>
    public static Framing None { get; } = new NoFraming();

    /// <summary>How many bytes that are no frame may come before each frame.</summary>
    internal int MaxNoiseBytes { get; private set; }

    /// <summary>The bytes that every frame begins with, if there are any.</summary>
    internal virtual ReadOnlySpan<byte> Header => default;

    /// <summary>Frames that end in exactly these bytes.</summary>
    public static Framing Delimited(ReadOnlySpan<byte> delimiter) =>
        new DelimiterFraming(delimiter, dropsCarriageReturn: false);

    /// <summary>Frames that all have one size.</summary>
    public static Framing FixedSize(int frameBytes) => new FixedSizeFraming(frameBytes);

    /// <summary>
    /// Frames made of <paramref name="header"/>, <paramref name="offset"/> bytes, an unsigned length, a body and
    /// <paramref name="trailer"/>. The payload is the <paramref name="offset"/> bytes and the body, joined.
    /// </summary>
    /// <param name="lengthBytes">The size of the length, from 1 to 8.</param>
    /// <param name="littleEndian">Whether its least significant byte comes first.</param>
    /// <param name="offset">How many bytes, such as a type or an id, lie between the header and the length.</param>
    /// <param name="adjustment">
    /// What to add to the length to get the body's size: -4 for a 4-byte length that counts itself, or 2 for one that
    /// leaves out a 2-byte checksum.
    /// </param>
    /// <param name="header">The bytes that every frame begins with.</param>
    /// <param name="trailer">The bytes that every frame ends with.</param>
    public static Framing LengthField(
        int lengthBytes = 4,
        bool littleEndian = false,
        int offset = 0,
        int adjustment = 0,
        ReadOnlySpan<byte> header = default,
        ReadOnlySpan<byte> trailer = default) =>
        new LengthFieldFraming(lengthBytes, littleEndian, offset, adjustment, header.ToArray(), trailer.ToArray());

    /// <summary>
    /// Frames whose body follows its length in groups of 7 bits, the lowest first, as in Protocol Buffers and MQTT.
    /// The payload is the <paramref name="offset"/> bytes and the body, joined.
    /// </summary>
    /// <param name="offset">How many bytes come before the length.</param>
    /// <param name="maxLengthBytes">The longest length that is valid, from 1 to 5 bytes.</param>
    public static Framing Varint(int offset = 0, int maxLengthBytes = 5) => new VarintFraming(offset, maxLengthBytes);

    /// <summary>
    /// A framing like this one that drops noise up to the next header, as a serial link needs. A frame with a wrong
    /// trailer, or a length over <see cref="ListenerOptions.MaxFrameBytes"/>, is noise too.
    /// </summary>
    /// <param name="maxBytes">With more noise than this since the last frame, the connection closes.</param>
    /// <exception cref="InvalidOperationException">This isn't a <see cref="LengthField"/> with a header.</exception>
    public Framing SkipNoise(int maxBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(maxBytes);
        if (Header.IsEmpty) throw new InvalidOperationException("Only a framing with a header can tell where noise ends.");

        var copy = (Framing)MemberwiseClone();
        copy.MaxNoiseBytes = maxBytes;
        return copy;
    }

    /// <summary>Measures the frame at the start of <paramref name="input"/>.</summary>
    /// <param name="input">The unused input. It is never empty, and may hold part of a frame, or several.</param>
    /// <param name="seenBytes">
    /// How much of it an earlier call saw without finding a whole frame. A search can go on from there, so that a frame
    /// that drips in isn't searched once for each byte.
    /// </param>
    public abstract FrameMatch Find(ReadOnlySpan<byte> input, int seenBytes);

    /// <summary>The size of the frame that <see cref="Encode"/> makes of <paramref name="payload"/>.</summary>
    /// <exception cref="ArgumentException">No frame can carry this payload.</exception>
    public abstract int GetFrameLength(ReadOnlySpan<byte> payload);

    /// <summary>Fills <paramref name="frame"/>, which has the size that <see cref="GetFrameLength"/> gave.</summary>
    public abstract void Encode(ReadOnlySpan<byte> payload, Span<byte> frame);

    /// <summary>The whole frame for <paramref name="payload"/>, for a push or a reply that is made elsewhere.</summary>
    public byte[] ToFrame(ReadOnlySpan<byte> payload)
    {
        byte[] frame = new byte[GetFrameLength(payload)];
        Encode(payload, frame);
        return frame;
    }

    internal void Write(ReadOnlySpan<byte> payload, in Outbox outbox)
    {
        int length = GetFrameLength(payload);
        Encode(payload, outbox.GetSpan(length)[..length]);
        outbox.Advance(length);
    }
}
