using System.Buffers.Binary;
using System.Runtime.CompilerServices;

namespace TcpKv.Wire;

/// <summary>Parses and formats the frames of the KV protocol, which is byte-compatible with tseep.</summary>
public static class KvFrame
{
    /// <summary>The longest key.</summary>
    public const int MaxKeyBytes = byte.MaxValue;

    /// <summary>The longest value, and the longest error text.</summary>
    public const int MaxValueBytes = byte.MaxValue;

    /// <summary>The size of the longest request: room for any READ or WRITE.</summary>
    public const int MaxRequestBytes = RequestHeaderBytes + MaxBodyBytes;

    /// <summary>The size of the longest reply: room for any RESPONSE or ERROR.</summary>
    public const int MaxReplyBytes = ReplyHeaderBytes + MaxValueBytes;

    /// <summary>How many bytes of a reply precede its payload.</summary>
    public const int ReplyHeaderBytes = 2;

    /// <summary>How many bytes of a request precede its key. Its value, if it has one, ends the frame.</summary>
    public const int KeyOffset = RequestHeaderBytes + 1;

    private const int RequestHeaderBytes = 3;
    private const int MaxBodyBytes = 1 + MaxKeyBytes + 1 + MaxValueBytes;
    private const byte ReadOpcode = 1;
    private const byte WriteOpcode = 2;
    private const byte ResponseOpcode = 3;
    private const byte ErrorOpcode = 4;

    /// <summary>
    /// Parses the request at the start of <paramref name="input"/>. A wrong opcode or an excessive length is
    /// reported as soon as it is seen, without waiting for the body.
    /// </summary>
    /// <param name="input">Bytes from a client, starting at a frame boundary.</param>
    /// <param name="request">The request, if the result is <see cref="KvFrameStatus.Complete"/>.</param>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static KvFrameStatus ParseRequest(ReadOnlySpan<byte> input, out KvRequest request)
    {
        request = default;
        if (input.IsEmpty)
            return KvFrameStatus.Incomplete;

        // 0 for READ and 1 for WRITE. Arithmetic on it replaces a branch that mixed traffic would mispredict.
        int valueFields = input[0] - ReadOpcode;
        if ((uint)valueFields > WriteOpcode - ReadOpcode)
            return KvFrameStatus.UnknownOpcode;
        if (input.Length < RequestHeaderBytes)
            return KvFrameStatus.Incomplete;

        int bodyBytes = BinaryPrimitives.ReadUInt16BigEndian(input[1..]);
        if (bodyBytes > MaxBodyBytes)
            return KvFrameStatus.BodyTooLong;
        if (input.Length < RequestHeaderBytes + bodyBytes)
            return KvFrameStatus.Incomplete;

        ReadOnlySpan<byte> body = input.Slice(RequestHeaderBytes, bodyBytes);
        if (body.IsEmpty)
            return KvFrameStatus.LengthMismatch;

        int keyBytes = body[0];
        int valueStart = 1 + keyBytes + valueFields;
        if (valueStart > bodyBytes || valueStart + (body[valueStart - 1] * valueFields) != bodyBytes)
            return KvFrameStatus.LengthMismatch;

        request = new KvRequest(valueFields != 0, body.Slice(1, keyBytes), body[valueStart..], RequestHeaderBytes + bodyBytes);
        return KvFrameStatus.Complete;
    }

    /// <summary>Parses the reply at the start of <paramref name="input"/>.</summary>
    /// <param name="input">Bytes from a server, starting at a frame boundary.</param>
    /// <param name="reply">The reply, if the result is <see cref="KvFrameStatus.Complete"/>.</param>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static KvFrameStatus ParseReply(ReadOnlySpan<byte> input, out KvReply reply)
    {
        reply = default;
        if (input.IsEmpty)
            return KvFrameStatus.Incomplete;
        if (input[0] is not (ResponseOpcode or ErrorOpcode))
            return KvFrameStatus.UnknownOpcode;
        if (input.Length < ReplyHeaderBytes || input.Length < ReplyHeaderBytes + input[1])
            return KvFrameStatus.Incomplete;

        reply = new KvReply(input[0] == ErrorOpcode, input.Slice(ReplyHeaderBytes, input[1]));
        return KvFrameStatus.Complete;
    }

    /// <summary>Formats a READ and returns its size.</summary>
    /// <exception cref="ArgumentException">The key is too long, or the destination too short.</exception>
    public static int FormatRead(Span<byte> destination, ReadOnlySpan<byte> key)
    {
        int bodyBytes = FormatField(destination[RequestHeaderBytes..], key, nameof(key));
        return FormatRequestHeader(destination, ReadOpcode, bodyBytes);
    }

    /// <summary>Formats a WRITE and returns its size.</summary>
    /// <exception cref="ArgumentException">The key or value is too long, or the destination too short.</exception>
    public static int FormatWrite(Span<byte> destination, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value)
    {
        Span<byte> body = destination[RequestHeaderBytes..];
        int bodyBytes = FormatField(body, key, nameof(key));
        bodyBytes += FormatField(body[bodyBytes..], value, nameof(value));
        return FormatRequestHeader(destination, WriteOpcode, bodyBytes);
    }

    /// <summary>Formats a RESPONSE and returns its size.</summary>
    /// <exception cref="ArgumentException">The value is too long, or the destination too short.</exception>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static int FormatResponse(Span<byte> destination, ReadOnlySpan<byte> value) =>
        FormatReply(destination, ResponseOpcode, value, nameof(value));

    /// <summary>
    /// Completes a RESPONSE whose value already lies <see cref="ReplyHeaderBytes"/> into the destination, which
    /// spares a copy, and returns the whole frame's size.
    /// </summary>
    /// <exception cref="ArgumentException">The value is too long, or the destination too short.</exception>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static int FormatResponseHeader(Span<byte> destination, int valueBytes)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan((uint)valueBytes, (uint)MaxValueBytes, nameof(valueBytes));
        BinaryPrimitives.WriteUInt16BigEndian(destination, (ushort)((ResponseOpcode << 8) | valueBytes));
        return ReplyHeaderBytes + valueBytes;
    }

    /// <summary>Formats an ERROR and returns its size.</summary>
    /// <exception cref="ArgumentException">The text is too long, or the destination too short.</exception>
    public static int FormatError(Span<byte> destination, ReadOnlySpan<byte> utf8Text) =>
        FormatReply(destination, ErrorOpcode, utf8Text, nameof(utf8Text));

    private static int FormatRequestHeader(Span<byte> destination, byte opcode, int bodyBytes)
    {
        destination[0] = opcode;
        BinaryPrimitives.WriteUInt16BigEndian(destination[1..], (ushort)bodyBytes);
        return RequestHeaderBytes + bodyBytes;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static int FormatReply(Span<byte> destination, byte opcode, ReadOnlySpan<byte> payload, string name)
    {
        int fieldBytes = FormatField(destination[1..], payload, name);
        destination[0] = opcode;
        return 1 + fieldBytes;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static int FormatField(Span<byte> destination, ReadOnlySpan<byte> field, string name)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan(field.Length, byte.MaxValue, name);
        field.CopyTo(destination[1..]);
        destination[0] = (byte)field.Length;
        return 1 + field.Length;
    }
}
