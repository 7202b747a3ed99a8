namespace TcpKv.Engine;

/// <summary>
/// Ready-made framing for protocols in which each payload follows its length. A frame that declares more than
/// <see cref="ListenerOptions.MaxFrameBytes"/> closes the connection without waiting for its payload.
/// </summary>
public abstract class LengthPrefixedHandler : FrameHandler
{
    private const int MaxPrefixBytes = 4;

    private static readonly Framing[] BigEndian = FramingsBySize(littleEndian: false);
    private static readonly Framing[] LittleEndian = FramingsBySize(littleEndian: true);

    private FrameReader _reader;

    /// <summary>Sets the form of the prefix, an unsigned number that doesn't count itself.</summary>
    /// <param name="prefixBytes">Its size, from 1 to 4.</param>
    /// <param name="littleEndian">Whether its least significant byte comes first.</param>
    protected LengthPrefixedHandler(int prefixBytes = 4, bool littleEndian = false)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(prefixBytes, 1);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(prefixBytes, MaxPrefixBytes);
        _reader = new FrameReader((littleEndian ? LittleEndian : BigEndian)[prefixBytes - 1]);
    }

    /// <inheritdoc/>
    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        if (!_reader.TryRead(input, outbox, out FrameMatch frame)) return 0;

        OnFrame(frame.Body(input), ref outbox);
        return (int)frame.FrameBytes;
    }

    /// <summary>Handles one whole frame. <paramref name="payload"/> is valid only during this call.</summary>
    protected abstract void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox);

    /// <summary>Sends <paramref name="payload"/> behind its prefix.</summary>
    protected void WriteFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => _reader.Framing.Write(payload, outbox);

    /// <summary>The whole frame for <paramref name="payload"/>, for a reply made on another thread.</summary>
    protected byte[] ToFrame(ReadOnlySpan<byte> payload) => _reader.Framing.ToFrame(payload);

    private static Framing[] FramingsBySize(bool littleEndian) =>
        [.. Enumerable.Range(1, MaxPrefixBytes).Select(prefixBytes => Framing.LengthField(prefixBytes, littleEndian))];
}
