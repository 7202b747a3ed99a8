namespace TcpKv.Engine;

internal sealed class DelimiterFraming : Framing
{
    private readonly byte[] _delimiter;
    private readonly bool _dropsCarriageReturn;

    public DelimiterFraming(ReadOnlySpan<byte> delimiter, bool dropsCarriageReturn)
    {
        ArgumentOutOfRangeException.ThrowIfZero(delimiter.Length);
        _delimiter = delimiter.ToArray();
        _dropsCarriageReturn = dropsCarriageReturn;
    }

    public override FrameMatch Find(ReadOnlySpan<byte> input, int seenBytes)
    {
        // The bytes already seen may end inside the delimiter.
        int start = Math.Max(0, seenBytes - _delimiter.Length + 1);
        int found = input[start..].IndexOf(_delimiter);
        if (found < 0) return FrameMatch.Incomplete;

        int end = start + found;
        int carriageReturns = _dropsCarriageReturn && input[..end].EndsWith((byte)'\r') ? 1 : 0;
        return new FrameMatch(end + _delimiter.Length, headerBytes: 0, carriageReturns + _delimiter.Length);
    }

    public override int GetFrameLength(ReadOnlySpan<byte> payload) => payload.Length + _delimiter.Length;

    public override void Encode(ReadOnlySpan<byte> payload, Span<byte> frame)
    {
        payload.CopyTo(frame);
        _delimiter.CopyTo(frame[payload.Length..]);
    }
}
