namespace TcpKv.Engine;

internal sealed class NoFraming : Framing
{
    public override FrameMatch Find(ReadOnlySpan<byte> input, int seenBytes) => new(input.Length, headerBytes: 0, trailerBytes: 0);

    public override int GetFrameLength(ReadOnlySpan<byte> payload) => payload.Length;

    public override void Encode(ReadOnlySpan<byte> payload, Span<byte> frame) => payload.CopyTo(frame);
}
