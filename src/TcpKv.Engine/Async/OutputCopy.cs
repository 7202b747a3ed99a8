using System.Buffers;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Async;

/// <summary>Copies a stream to a session's output, a slice at a time.</summary>
internal static class OutputCopy
{
    // At most three slices are unsent at once. That is under the bound at which the engine stops reading.
    private const int SliceBytes = Output.UsualBound / 4;

    public static async Task RunAsync(Stream source, Session session)
    {
        CancellationToken closed = session.Closed;
        session.Do(0, static (session, _) => session.Outbox.BeginCopy());
        while (true)
        {
            // On a socket's stream an empty read waits for data, so an idle copy holds no buffer.
            _ = await source.ReadAsync(Memory<byte>.Empty, closed);

            // The buffer isn't returned after an exception, since a stream that was cancelled may still be using it.
            byte[] buffer = ArrayPool<byte>.Shared.Rent(SliceBytes);
            int count = await source.ReadAsync(buffer.AsMemory(0, SliceBytes), closed);
            if (count > 0) session.Write(buffer.AsSpan(0, count));
            ArrayPool<byte>.Shared.Return(buffer);
            if (count == 0) return;

            await BackPressure.WaitForSocketAsync(session, SliceBytes);
        }
    }
}
