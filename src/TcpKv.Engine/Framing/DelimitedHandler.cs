namespace TcpKv.Engine;

/// <summary>
/// Ready-made framing for lines, or for frames that end in any other delimiter. A frame longer than
/// <see cref="ListenerOptions.MaxFrameBytes"/> closes the connection, and a last one with no delimiter is dropped.
/// </summary>
public abstract class DelimitedHandler : FrameHandler
{
    private static readonly byte[] LineFeed = "\n"u8.ToArray();

    private readonly byte[] _delimiter;
    private int _searchedBytes;

    /// <summary>Frames are lines that end in LF or CRLF. <see cref="WriteFrame"/> ends them in LF.</summary>
    protected DelimitedHandler() => _delimiter = LineFeed;

    /// <summary>Frames end in exactly these bytes.</summary>
    protected DelimitedHandler(ReadOnlySpan<byte> delimiter)
    {
        ArgumentOutOfRangeException.ThrowIfZero(delimiter.Length);
        _delimiter = delimiter.ToArray();
    }

    /// <inheritdoc/>
    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        // The search stops at the limit, so that a long frame is refused however it was split.
        input = input[..Math.Min(input.Length, outbox.MaxFrameBytes)];
        int found = input[_searchedBytes..].IndexOf(_delimiter);
        if (found < 0)
        {
            // Remembered, so that a frame that drips in is searched once and not once per byte.
            _searchedBytes = Math.Max(0, input.Length - _delimiter.Length + 1);
            return 0;
        }

        ReadOnlySpan<byte> payload = input[..(_searchedBytes + found)];
        _searchedBytes = 0;
        outbox.CountRequests(1);
        OnFrame(_delimiter == LineFeed && payload.EndsWith((byte)'\r') ? payload[..^1] : payload, ref outbox);
        return payload.Length + _delimiter.Length;
    }

    /// <summary>Handles one whole frame, without its delimiter. <paramref name="payload"/> is valid only during this call.</summary>
    protected abstract void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox);

    /// <summary>Sends <paramref name="payload"/> and the delimiter.</summary>
    protected void WriteFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
    {
        outbox.Write(payload);
        outbox.Write(_delimiter);
    }

    /// <summary>The whole frame for <paramref name="payload"/>, for a reply made on another thread.</summary>
    protected byte[] ToFrame(ReadOnlySpan<byte> payload) => [.. payload, .. _delimiter];
}
