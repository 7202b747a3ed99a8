using System.Numerics;

namespace TcpKv.Engine;

internal sealed class VarintFraming : Framing
{
    private const int BitsPerByte = 7;
    private const int MoreFollows = 1 << BitsPerByte;

    private readonly int _offset;
    private readonly int _maxLengthBytes;

    public VarintFraming(int offset, int maxLengthBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(offset);
        ArgumentOutOfRangeException.ThrowIfLessThan(maxLengthBytes, 1);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(maxLengthBytes, 5);
        _offset = offset;
        _maxLengthBytes = maxLengthBytes;
    }

    public override FrameMatch Find(ReadOnlySpan<byte> input, int seenBytes)
    {
        long bodyBytes = 0;
        for (int index = 0; index < _maxLengthBytes; index++)
        {
            if (input.Length - index <= _offset) return FrameMatch.Incomplete;

            int group = input[_offset + index];
            bodyBytes |= (long)(group & ~MoreFollows) << (BitsPerByte * index);
            if (group >= MoreFollows) continue;

            int bodyStart = _offset + index + 1;
            return new FrameMatch(bodyStart + bodyBytes, bodyStart, trailerBytes: 0, leadStart: 0, leadBytes: _offset);
        }
        return FrameMatch.Invalid;
    }

    public override int GetFrameLength(ReadOnlySpan<byte> payload)
    {
        int lengthBytes = BitOperations.Log2((uint)(payload.Length - _offset)) / BitsPerByte + 1;
        if (payload.Length < _offset || lengthBytes > _maxLengthBytes)
        {
            throw new ArgumentException(
                $"{payload.Length} bytes don't fit a frame with {_offset} before a length of up to {_maxLengthBytes}.",
                nameof(payload));
        }
        return checked(payload.Length + lengthBytes);
    }

    public override void Encode(ReadOnlySpan<byte> payload, Span<byte> frame)
    {
        payload[.._offset].CopyTo(frame);
        int position = _offset;
        int rest = payload.Length - _offset;
        for (; rest >= MoreFollows; rest >>= BitsPerByte) frame[position++] = (byte)(rest | MoreFollows);
        frame[position++] = (byte)rest;
        payload[_offset..].CopyTo(frame[position..]);
    }
}
