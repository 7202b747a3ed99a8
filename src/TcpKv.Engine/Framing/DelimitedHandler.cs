namespace TcpKv.Engine;

/// <summary>
/// Ready-made framing for lines, or for frames that end in any other delimiter. A frame longer than
/// <see cref="ListenerOptions.MaxFrameBytes"/> closes the connection, and a last one with no delimiter is dropped.
/// </summary>
public abstract class DelimitedHandler : FrameHandler
{
    private FrameReader _reader;

    /// <summary>Frames are lines that end in LF or CRLF. <see cref="WriteFrame"/> ends them in LF.</summary>
    protected DelimitedHandler() => _reader = new FrameReader(Framing.Lines);

    /// <summary>Frames end in exactly these bytes.</summary>
    protected DelimitedHandler(ReadOnlySpan<byte> delimiter) => _reader = new FrameReader(Framing.Delimited(delimiter));

    /// <inheritdoc/>
    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        if (!_reader.TryRead(input, outbox, out FrameMatch frame)) return 0;

        OnFrame(frame.Body(input), ref outbox);
        return (int)frame.FrameBytes;
    }

    /// <summary>Handles one whole frame, without its delimiter. <paramref name="payload"/> is valid only during this call.</summary>
    protected abstract void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox);

    /// <summary>Sends <paramref name="payload"/> and the delimiter.</summary>
    protected void WriteFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => _reader.Framing.Write(payload, outbox);

    /// <summary>The whole frame for <paramref name="payload"/>, for a reply made on another thread.</summary>
    protected byte[] ToFrame(ReadOnlySpan<byte> payload) => _reader.Framing.ToFrame(payload);
}
