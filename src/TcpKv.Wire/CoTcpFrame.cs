using System.Buffers;
using System.Buffers.Binary;
using System.Runtime.CompilerServices;

namespace TcpKv.Wire;

/// <summary>
/// Reads and writes the parts of CoTCP messages: id (u32), body length (u16), code byte and payload, big-endian.
/// </summary>
public static class CoTcpFrame
{
    /// <summary>The bytes before a part's payload: id, body length and code.</summary>
    public const int HeaderBytes = CodeOffset + 1;

    /// <summary>The most payload that a sender puts in one part, so that messages can be interleaved.</summary>
    public const int MaxSentPayloadBytes = 16 * 1024;

    /// <summary>The longest part that a receiver has to accept, header included.</summary>
    public const int MaxPartBytes = CodeOffset + ushort.MaxValue;

    /// <summary>The longest key.</summary>
    public const int MaxKeyBytes = byte.MaxValue;

    /// <summary>The bytes between the key and the value of a WRITE_EXPIRING.</summary>
    public const int ExpiryBytes = 2 * sizeof(ulong);

    private const int LengthOffset = sizeof(uint);
    private const int CodeOffset = LengthOffset + sizeof(ushort);
    private const byte MoreFlag = 0x80;

    /// <summary>Reads the part at the start of <paramref name="input"/>.</summary>
    /// <returns>
    /// <see cref="OperationStatus.Done"/>, <see cref="OperationStatus.NeedMoreData"/>, or
    /// <see cref="OperationStatus.InvalidData"/> for a body length of 0, in which case only the part's id is set.
    /// </returns>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static OperationStatus ParsePart(ReadOnlySpan<byte> input, out CoTcpPart part)
    {
        part = default;
        if (input.Length < CodeOffset)
            return OperationStatus.NeedMoreData;

        uint id = BinaryPrimitives.ReadUInt32BigEndian(input);
        int bodyLength = BinaryPrimitives.ReadUInt16BigEndian(input[LengthOffset..]);
        if (bodyLength == 0)
        {
            part = new CoTcpPart(id, 0, false, default);
            return OperationStatus.InvalidData;
        }

        if (input.Length < CodeOffset + bodyLength)
            return OperationStatus.NeedMoreData;

        byte flaggedCode = input[CodeOffset];
        part = new CoTcpPart(id, (byte)(flaggedCode & ~MoreFlag), flaggedCode >= MoreFlag, input.Slice(HeaderBytes, bodyLength - 1));
        return OperationStatus.Done;
    }

    /// <summary>Writes a part's header, for a caller that puts the payload after it.</summary>
    /// <returns>The part's length, payload included.</returns>
    /// <exception cref="ArgumentOutOfRangeException">The code or the payload is too large, or the destination too short.</exception>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static int FormatHeader(Span<byte> destination, uint id, byte code, int payloadLength, bool hasMore = false)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThanOrEqual(code, MoreFlag);
        ArgumentOutOfRangeException.ThrowIfGreaterThan((uint)payloadLength, (uint)(MaxPartBytes - HeaderBytes), nameof(payloadLength));

        Span<byte> header = destination[..HeaderBytes];
        BinaryPrimitives.WriteUInt32BigEndian(header, id);
        BinaryPrimitives.WriteUInt16BigEndian(header[LengthOffset..], (ushort)(payloadLength + 1));
        header[CodeOffset] = hasMore ? (byte)(code | MoreFlag) : code;
        return HeaderBytes + payloadLength;
    }

    /// <summary>Writes one part.</summary>
    /// <returns>The bytes written.</returns>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static int FormatPart(Span<byte> destination, uint id, byte code, ReadOnlySpan<byte> payload, bool hasMore = false)
    {
        int length = FormatHeader(destination, id, code, payload.Length, hasMore);
        payload.CopyTo(destination[HeaderBytes..]);
        return length;
    }

    /// <summary>
    /// Writes a READ, WRITE, DELETE or TOUCH request, or with <paramref name="hasMore"/> the first part of a WRITE
    /// whose value goes on in further parts.
    /// </summary>
    /// <returns>The bytes written: <see cref="HeaderBytes"/>, one for the key's length, the key and the value.</returns>
    public static int FormatKeyedRequest(
        Span<byte> destination, uint id, CoTcpRequestCode code, ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, bool hasMore = false)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan(key.Length, MaxKeyBytes);

        int length = FormatHeader(destination, id, (byte)code, 1 + key.Length + value.Length, hasMore);
        Span<byte> payload = destination[HeaderBytes..length];
        payload[0] = (byte)key.Length;
        key.CopyTo(payload[1..]);
        value.CopyTo(payload[(1 + key.Length)..]);
        return length;
    }

    /// <summary>Writes a WRITE_EXPIRING request, or with <paramref name="hasMore"/> the first part of one.</summary>
    /// <returns>The bytes written: <see cref="ExpiryBytes"/> more than for a WRITE.</returns>
    public static int FormatExpiringWrite(
        Span<byte> destination, uint id, ReadOnlySpan<byte> key, CoTcpExpiry expiry, ReadOnlySpan<byte> value, bool hasMore = false)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan(key.Length, MaxKeyBytes);

        int payloadLength = 1 + key.Length + ExpiryBytes + value.Length;
        int length = FormatHeader(destination, id, (byte)CoTcpRequestCode.WriteExpiring, payloadLength, hasMore);
        Span<byte> payload = destination[HeaderBytes..length];
        payload[0] = (byte)key.Length;
        key.CopyTo(payload[1..]);

        Span<byte> rest = payload[(1 + key.Length)..];
        BinaryPrimitives.WriteUInt64BigEndian(rest, expiry.LifetimeMs);
        BinaryPrimitives.WriteUInt64BigEndian(rest[sizeof(ulong)..], expiry.SlidingMs);
        value.CopyTo(rest[ExpiryBytes..]);
        return length;
    }

    /// <summary>Splits what follows the key of a WRITE_EXPIRING into its expiry and its value.</summary>
    /// <returns>False if it ends before the expiry does.</returns>
    public static bool TrySplitExpiry(ReadOnlySpan<byte> afterKey, out CoTcpExpiry expiry, out ReadOnlySpan<byte> value)
    {
        if (afterKey.Length < ExpiryBytes)
        {
            expiry = default;
            value = default;
            return false;
        }

        ulong lifetimeMs = BinaryPrimitives.ReadUInt64BigEndian(afterKey);
        ulong slidingMs = BinaryPrimitives.ReadUInt64BigEndian(afterKey[sizeof(ulong)..]);
        expiry = new CoTcpExpiry(lifetimeMs, slidingMs);
        value = afterKey[ExpiryBytes..];
        return true;
    }

    /// <summary>Splits the payload of any request but ECHO into its key and whatever follows.</summary>
    /// <returns>False if the payload ends before the key does.</returns>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public static bool TrySplitKey(ReadOnlySpan<byte> payload, out ReadOnlySpan<byte> key, out ReadOnlySpan<byte> rest)
    {
        if (payload.IsEmpty || payload.Length <= payload[0])
        {
            key = rest = default;
            return false;
        }

        key = payload.Slice(1, payload[0]);
        rest = payload[(1 + key.Length)..];
        return true;
    }
}
