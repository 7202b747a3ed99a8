using System.Buffers.Binary;
using System.Runtime.CompilerServices;

namespace TcpKv.Wire;

/// <summary>
/// The frames of the ingest protocol. A message is an 8-byte id, a u32 payload length and the payload; an
/// acknowledgement is an id and a u32 count of the earlier messages that it also covers. Integers are little-endian.
/// </summary>
public static class IngestFrame
{
    /// <summary>The bytes of a message that come before its payload.</summary>
    public const int HeaderBytes = 12;

    /// <summary>The size of an acknowledgement.</summary>
    public const int AckBytes = 12;

    private const int IdBytes = sizeof(ulong);

    /// <summary>Writes a message, and returns its size: <see cref="HeaderBytes"/> plus the payload's.</summary>
    /// <exception cref="ArgumentException">The destination is too short.</exception>
    public static int FormatMessage(Span<byte> destination, ulong id, ReadOnlySpan<byte> payload)
    {
        payload.CopyTo(destination[HeaderBytes..]);
        BinaryPrimitives.WriteUInt64LittleEndian(destination, id);
        BinaryPrimitives.WriteInt32LittleEndian(destination[IdBytes..], payload.Length);
        return HeaderBytes + payload.Length;
    }

    /// <summary>Reads the message that the input starts with. Returns its size, or 0 if it is not all there.</summary>
    public static int ParseMessage(ReadOnlySpan<byte> input, out ulong id, out ReadOnlySpan<byte> payload)
    {
        if (input.Length < HeaderBytes || PayloadLengthAt(input, 0) > (uint)(input.Length - HeaderBytes))
        {
            id = 0;
            payload = default;
            return 0;
        }

        id = BinaryPrimitives.ReadUInt64LittleEndian(input);
        payload = input.Slice(HeaderBytes, (int)PayloadLengthAt(input, 0));
        return HeaderBytes + payload.Length;
    }

    /// <summary>
    /// Walks over the whole messages that the input starts with. It stops at an unfinished message, or at a header
    /// that declares more than <paramref name="maxPayloadBytes"/>, whether or not that payload has arrived.
    /// </summary>
    // Compiled once and in full: a server's first seconds would otherwise run this loop as unoptimized code.
    [MethodImpl(MethodImplOptions.AggressiveOptimization)]
    public static IngestRun Scan(ReadOnlySpan<byte> input, int maxPayloadBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(maxPayloadBytes);
        int lastHeaderAt = input.Length - HeaderBytes;
        int count = CountOfEqualSize(input, maxPayloadBytes, out int size);
        int at = count * size;
        bool isTooLarge = false;
        while (at <= lastHeaderAt)
        {
            uint payloadLength = PayloadLengthAt(input, at);
            if (payloadLength > (uint)maxPayloadBytes || payloadLength > (uint)(lastHeaderAt - at))
            {
                isTooLarge = payloadLength > (uint)maxPayloadBytes;
                break;
            }

            size = HeaderBytes + (int)payloadLength;
            at += size;
            count++;
        }

        ulong lastId = count == 0 ? 0 : BinaryPrimitives.ReadUInt64LittleEndian(input[(at - size)..]);
        return new IngestRun(at, count, lastId, isTooLarge);
    }

    /// <summary>Writes an acknowledgement of <see cref="AckBytes"/> bytes.</summary>
    /// <exception cref="ArgumentException">The destination is too short.</exception>
    public static void FormatAck(Span<byte> destination, IngestAck ack)
    {
        BinaryPrimitives.WriteUInt32LittleEndian(destination[IdBytes..], ack.Skipped);
        BinaryPrimitives.WriteUInt64LittleEndian(destination, ack.Id);
    }

    /// <summary>Reads the acknowledgement that the input starts with, if all <see cref="AckBytes"/> of it are there.</summary>
    public static bool TryParseAck(ReadOnlySpan<byte> input, out IngestAck ack)
    {
        if (input.Length < AckBytes)
        {
            ack = default;
            return false;
        }

        ack = new IngestAck(
            BinaryPrimitives.ReadUInt64LittleEndian(input),
            BinaryPrimitives.ReadUInt32LittleEndian(input[IdBytes..]));
        return true;
    }

    // In a plain walk each header's address waits for the length loaded from the one before. Telemetry tends to be
    // of one size, and stepping by that size lets the processor check many headers at once.
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static int CountOfEqualSize(ReadOnlySpan<byte> input, int maxPayloadBytes, out int size)
    {
        size = ParseMessage(input, out _, out ReadOnlySpan<byte> first);
        if (size == 0 || first.Length > maxPayloadBytes)
        {
            return 0;
        }

        int count = 0;
        for (int at = 0, lastAt = input.Length - size; at <= lastAt && PayloadLengthAt(input, at) == first.Length; at += size)
        {
            count++;
        }

        return count;
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private static uint PayloadLengthAt(ReadOnlySpan<byte> input, int headerAt) =>
        BinaryPrimitives.ReadUInt32LittleEndian(input.Slice(headerAt + IdBytes, sizeof(uint)));
}
