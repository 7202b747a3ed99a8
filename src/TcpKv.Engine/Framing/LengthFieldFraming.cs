namespace TcpKv.Engine;

internal sealed class LengthFieldFraming : Framing
{
    // Larger than any frame can be, and small enough to add to.
    private const ulong HugeLength = 1UL << 62;

    private readonly int _lengthBytes;
    private readonly bool _littleEndian;
    private readonly int _offset;
    private readonly int _adjustment;
    private readonly byte[] _header;
    private readonly byte[] _trailer;
    private readonly int _lengthStart;
    private readonly int _bodyStart;

    public LengthFieldFraming(int lengthBytes, bool littleEndian, int offset, int adjustment, byte[] header, byte[] trailer)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(lengthBytes, 1);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(lengthBytes, sizeof(ulong));
        ArgumentOutOfRangeException.ThrowIfNegative(offset);
        _lengthBytes = lengthBytes;
        _littleEndian = littleEndian;
        _offset = offset;
        _adjustment = adjustment;
        _header = header;
        _trailer = trailer;
        _lengthStart = checked(header.Length + offset);
        _bodyStart = checked(_lengthStart + lengthBytes);
    }

    internal override ReadOnlySpan<byte> Header => _header;

    public override FrameMatch Find(ReadOnlySpan<byte> input, int seenBytes)
    {
        if (_header.Length > 0 && input.CommonPrefixLength(_header) < Math.Min(input.Length, _header.Length))
            return FrameMatch.Invalid;
        if (input.Length < _bodyStart) return FrameMatch.Incomplete;

        ulong length = 0;
        for (int index = 0; index < _lengthBytes; index++) length |= (ulong)input[_lengthStart + index] << ShiftOf(index);
        long bodyBytes = (long)Math.Min(length, HugeLength) + _adjustment;
        if (bodyBytes < 0) return FrameMatch.Invalid;

        long frameBytes = _bodyStart + bodyBytes + _trailer.Length;
        if (_trailer.Length > 0 && frameBytes <= input.Length && !input[..(int)frameBytes].EndsWith(_trailer))
            return FrameMatch.Invalid;
        return new FrameMatch(frameBytes, _bodyStart, _trailer.Length, leadStart: _header.Length, leadBytes: _offset);
    }

    public override int GetFrameLength(ReadOnlySpan<byte> payload)
    {
        long length = LengthFor(payload);
        if (payload.Length < _offset || length < 0 || (_lengthBytes < sizeof(long) && length >> (8 * _lengthBytes) != 0))
            throw new ArgumentException($"{payload.Length} bytes don't fit a frame with a {_lengthBytes}-byte length.", nameof(payload));

        return checked(_header.Length + _lengthBytes + payload.Length + _trailer.Length);
    }

    public override void Encode(ReadOnlySpan<byte> payload, Span<byte> frame)
    {
        if (_lengthStart > 0)
        {
            _header.CopyTo(frame);
            payload[.._offset].CopyTo(frame[_header.Length..]);
        }

        long length = LengthFor(payload);
        for (int index = 0; index < _lengthBytes; index++) frame[_lengthStart + index] = (byte)(length >> ShiftOf(index));
        payload[_offset..].CopyTo(frame[_bodyStart..]);
        if (_trailer.Length > 0) _trailer.CopyTo(frame[^_trailer.Length..]);
    }

    private long LengthFor(ReadOnlySpan<byte> payload) => (long)payload.Length - _offset - _adjustment;

    private int ShiftOf(int index) => 8 * (_littleEndian ? index : _lengthBytes - 1 - index);
}
