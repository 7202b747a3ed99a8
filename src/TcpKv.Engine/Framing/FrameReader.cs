namespace TcpKv.Engine;

/// <summary>One connection's use of a <see cref="Engine.Framing"/>, with the rules that hold for all of them.</summary>
internal struct FrameReader(Framing framing)
{
    private int _seenBytes;
    private int _noiseBytes;

    public Framing Framing { get; } = framing ?? throw new ArgumentNullException(nameof(framing));

    /// <summary>Whether a whole frame begins the input. If none does, <see cref="Reject"/> must see the match.</summary>
    public bool TryRead(ReadOnlySpan<byte> input, in Outbox outbox, out FrameMatch frame)
    {
        // The framing sees no more than the limit, so that a long frame is refused however it was split.
        int maxFrameBytes = outbox.MaxFrameBytes;
        if (input.Length > maxFrameBytes) input = input[..maxFrameBytes];

        frame = Framing.Find(input, _seenBytes);
        if (frame.FrameBytes > 0 && frame.FrameBytes <= input.Length)
        {
            _seenBytes = 0;
            _noiseBytes = 0;
            outbox.CountRequests(1);
            return true;
        }

        _seenBytes = input.Length;
        return false;
    }

    /// <summary>Skips a frame that is invalid or too large as noise, or else begins a close. Returns the bytes skipped.</summary>
    public int Reject(in FrameMatch frame, ReadOnlySpan<byte> input, in Outbox outbox)
    {
        if (!frame.IsInvalid && frame.FrameBytes <= outbox.MaxFrameBytes) return 0;
        if (Framing.MaxNoiseBytes > 0) return SkipNoise(input, outbox);

        outbox.Core.RefuseInput(frame.IsInvalid ? CloseReason.InvalidFrame : CloseReason.FrameTooLarge);
        return 0;
    }

    private int SkipNoise(ReadOnlySpan<byte> input, in Outbox outbox)
    {
        // Only one byte is sure to be noise: a real frame may begin inside a false one.
        int next = input[1..].IndexOf(Framing.Header[0]);
        int skipped = next < 0 ? input.Length : 1 + next;
        if (skipped > Framing.MaxNoiseBytes - _noiseBytes)
        {
            outbox.Core.RefuseInput(CloseReason.InvalidFrame);
            return 0;
        }

        _noiseBytes += skipped;
        _seenBytes = 0;

        // Noise with nothing behind it begins no frame, so the frame time-out mustn't run on it.
        if (skipped < input.Length) outbox.ContinueFrame();
        return skipped;
    }
}
