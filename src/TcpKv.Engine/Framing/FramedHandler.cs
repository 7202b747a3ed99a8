using System.Buffers;

namespace TcpKv.Engine;

/// <summary>
/// A handler that never waits, and gets whole frames from any <see cref="Framing"/>. A frame that is invalid, or longer
/// than <see cref="ListenerOptions.MaxFrameBytes"/>, closes the connection, and an unfinished last one is dropped.
/// </summary>
public abstract class FramedHandler : FrameHandler
{
    private FrameReader _reader;

    /// <summary>Sets how frames are found and made.</summary>
    protected FramedHandler(Framing framing) => _reader = new FrameReader(framing);

    /// <inheritdoc/>
    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        if (!_reader.TryRead(input, outbox, out FrameMatch frame)) return _reader.Reject(frame, input, outbox);

        if (frame.IsPayloadContiguous) OnFrame(frame.Body(input), ref outbox);
        else HandleJoined(frame, input, ref outbox);
        return (int)frame.FrameBytes;
    }

    /// <summary>Handles one whole frame. <paramref name="payload"/> is valid only during this call.</summary>
    protected abstract void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox);

    /// <summary>Sends <paramref name="payload"/> as one frame.</summary>
    protected void WriteFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => _reader.Framing.Write(payload, outbox);

    /// <summary>The whole frame for <paramref name="payload"/>, for a reply made on another thread.</summary>
    protected byte[] ToFrame(ReadOnlySpan<byte> payload) => _reader.Framing.ToFrame(payload);

    private void HandleJoined(in FrameMatch frame, ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        ArrayPool<byte> pool = outbox.Core.Pool;
        byte[] payload = pool.Rent(frame.PayloadBytes);
        try
        {
            frame.CopyPayload(input, payload);
            OnFrame(payload.AsSpan(0, frame.PayloadBytes), ref outbox);
        }
        finally
        {
            pool.Return(payload);
        }
    }
}
