namespace TcpKv.Engine;

internal sealed class FixedSizeFraming : Framing
{
    private readonly int _frameBytes;

    public FixedSizeFraming(int frameBytes)
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(frameBytes);
        _frameBytes = frameBytes;
    }

    public override FrameMatch Find(ReadOnlySpan<byte> input, int seenBytes) =>
        new(_frameBytes, headerBytes: 0, trailerBytes: 0);

    public override int GetFrameLength(ReadOnlySpan<byte> payload) => payload.Length == _frameBytes
        ? _frameBytes
        : throw new ArgumentException($"Every frame has {_frameBytes} bytes, not {payload.Length}.", nameof(payload));

    public override void Encode(ReadOnlySpan<byte> payload, Span<byte> frame) => payload.CopyTo(frame);
}
