namespace TcpKv.Engine.Async;

/// <summary>A frame's payload in a pooled buffer, since the bytes that the engine lends don't last across an <c>await</c>.</summary>
internal struct FrameCopy
{
    private const int SmallestBuffer = 512;

    private byte[]? _buffer;

    /// <summary>Replaces the last payload, whose call has ended.</summary>
    public ReadOnlyMemory<byte> Fill(in FrameMatch frame, ReadOnlySpan<byte> input, in Outbox outbox)
    {
        int length = frame.PayloadBytes;
        if (_buffer is null || _buffer.Length < length)
        {
            Release(outbox);
            _buffer = outbox.Core.Pool.Rent(Math.Max(length, SmallestBuffer));
        }
        frame.CopyPayload(input, _buffer);
        return new ReadOnlyMemory<byte>(_buffer, 0, length);
    }

    /// <summary>The call waits, so its frame counts against the memory budget.</summary>
    public readonly void Keep(Outbox outbox) => outbox.HeldBytes = _buffer?.Length ?? 0;

    public void Release(Outbox outbox)
    {
        if (_buffer is null) return;

        outbox.Core.Pool.Return(_buffer);
        outbox.HeldBytes = 0;
        _buffer = null;
    }
}
