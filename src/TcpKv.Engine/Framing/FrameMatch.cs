namespace TcpKv.Engine;

/// <summary>What <see cref="Framing.Find"/> has learnt about the next frame.</summary>
public readonly struct FrameMatch
{
    private const long InvalidLength = -1;

    private readonly int _headerBytes;
    private readonly int _trailerBytes;

    // Bytes of the payload that lie before the length field, inside the header.
    private readonly int _leadStart;
    private readonly int _leadBytes;

    internal FrameMatch(long frameBytes, int headerBytes, int trailerBytes, int leadStart = 0, int leadBytes = 0)
    {
        FrameBytes = frameBytes;
        _headerBytes = headerBytes;
        _trailerBytes = trailerBytes;
        _leadStart = leadStart;
        _leadBytes = leadBytes;
    }

    /// <summary>More input is needed to tell the frame's size.</summary>
    public static FrameMatch Incomplete => default;

    /// <summary>The input can't be a frame. The connection closes, after the replies that it is owed.</summary>
    public static FrameMatch Invalid => new(InvalidLength, 0, 0);

    internal long FrameBytes { get; }

    internal bool IsInvalid => FrameBytes == InvalidLength;

    internal int PayloadBytes => (int)FrameBytes - _headerBytes - _trailerBytes + _leadBytes;

    internal bool IsPayloadContiguous => _leadBytes == 0;

    /// <summary>
    /// The frame's size is known. If it hasn't all arrived, the engine waits and asks again, or closes the connection
    /// at once if it is over <see cref="ListenerOptions.MaxFrameBytes"/>.
    /// </summary>
    /// <param name="frameBytes">The size of the whole frame.</param>
    /// <param name="headerBytes">How many bytes at its start aren't payload.</param>
    /// <param name="trailerBytes">How many bytes at its end aren't payload.</param>
    public static FrameMatch Sized(long frameBytes, int headerBytes = 0, int trailerBytes = 0)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(headerBytes);
        ArgumentOutOfRangeException.ThrowIfNegative(trailerBytes);
        ArgumentOutOfRangeException.ThrowIfLessThan(frameBytes, Math.Max(1, (long)headerBytes + trailerBytes));
        return new FrameMatch(frameBytes, headerBytes, trailerBytes);
    }

    internal ReadOnlySpan<byte> Body(ReadOnlySpan<byte> input) => input[_headerBytes..((int)FrameBytes - _trailerBytes)];

    internal void CopyPayload(ReadOnlySpan<byte> input, Span<byte> payload)
    {
        if (!IsPayloadContiguous) input.Slice(_leadStart, _leadBytes).CopyTo(payload);
        Body(input).CopyTo(payload[_leadBytes..]);
    }
}
