namespace TcpKv.Engine;

/// <summary>One connection's use of a <see cref="Engine.Framing"/>, with the rules that hold for all of them.</summary>
internal struct FrameReader(Framing framing)
{
    private int _seenBytes;

    public Framing Framing { get; } = framing ?? throw new ArgumentNullException(nameof(framing));

    /// <summary>Whether a whole frame begins the input. One that is invalid or too large begins a close.</summary>
    public bool TryRead(ReadOnlySpan<byte> input, in Outbox outbox, out FrameMatch frame)
    {
        // The framing sees no more than the limit, so that a long frame is refused however it was split.
        int maxFrameBytes = outbox.MaxFrameBytes;
        if (input.Length > maxFrameBytes) input = input[..maxFrameBytes];

        frame = Framing.Find(input, _seenBytes);
        if (frame.FrameBytes > 0 && frame.FrameBytes <= input.Length)
        {
            _seenBytes = 0;
            outbox.CountRequests(1);
            return true;
        }

        _seenBytes = input.Length;
        if (frame.IsInvalid) outbox.RefuseInvalidFrame();
        else if (frame.FrameBytes > maxFrameBytes) outbox.RefuseLargeFrame();
        return false;
    }
}
