namespace TcpKv.Engine;

/// <summary>
/// Ready-made framing for protocols in which each payload follows its length. A frame that declares more than
/// <see cref="ListenerOptions.MaxFrameBytes"/> closes the connection without waiting for its payload.
/// </summary>
public abstract class LengthPrefixedHandler : FrameHandler
{
    private readonly int _prefixBytes;
    private readonly bool _littleEndian;

    /// <summary>Sets the form of the prefix, an unsigned number that doesn't count itself.</summary>
    /// <param name="prefixBytes">Its size, from 1 to 4.</param>
    /// <param name="littleEndian">Whether its least significant byte comes first.</param>
    protected LengthPrefixedHandler(int prefixBytes = 4, bool littleEndian = false)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(prefixBytes, 1);
        ArgumentOutOfRangeException.ThrowIfGreaterThan(prefixBytes, 4);
        (_prefixBytes, _littleEndian) = (prefixBytes, littleEndian);
    }

    /// <inheritdoc/>
    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        if (input.Length < _prefixBytes) return 0;

        long frameBytes = _prefixBytes;
        for (int index = 0; index < _prefixBytes; index++) frameBytes += (long)input[index] << ShiftOf(index);
        if (frameBytes > outbox.MaxFrameBytes)
        {
            outbox.RefuseLargeFrame();
            return 0;
        }
        if (frameBytes > input.Length) return 0;

        outbox.CountRequests(1);
        OnFrame(input[_prefixBytes..(int)frameBytes], ref outbox);
        return (int)frameBytes;
    }

    /// <summary>Handles one whole frame. <paramref name="payload"/> is valid only during this call.</summary>
    protected abstract void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox);

    /// <summary>Sends <paramref name="payload"/> behind its prefix.</summary>
    protected void WriteFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) =>
        outbox.Advance(Encode(payload, outbox.GetSpan(_prefixBytes + payload.Length)));

    /// <summary>The whole frame for <paramref name="payload"/>, for a reply made on another thread.</summary>
    protected byte[] ToFrame(ReadOnlySpan<byte> payload)
    {
        byte[] frame = new byte[_prefixBytes + payload.Length];
        Encode(payload, frame);
        return frame;
    }

    private int Encode(ReadOnlySpan<byte> payload, Span<byte> frame)
    {
        if ((long)payload.Length >> (8 * _prefixBytes) != 0)
            throw new ArgumentException($"{payload.Length} bytes don't fit a {_prefixBytes}-byte length prefix.", nameof(payload));

        for (int index = 0; index < _prefixBytes; index++) frame[index] = (byte)(payload.Length >> ShiftOf(index));
        payload.CopyTo(frame[_prefixBytes..]);
        return _prefixBytes + payload.Length;
    }

    private int ShiftOf(int index) => 8 * (_littleEndian ? index : _prefixBytes - 1 - index);
}
