using System.Buffers;
using System.IO.Pipelines;
using Microsoft.AspNetCore.Connections;
using TcpKv.Engine;

namespace Echo;

internal sealed class SyncEcho() : FramedHandler(Framing.Lines)
{
    protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => WriteFrame(payload, ref outbox);
}

internal sealed class AsyncEcho(bool yields) : AsyncFrameHandler(Framing.Lines)
{
    protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
    {
        if (yields) await Task.Yield();
        await session.WriteFrameAsync(frame.Span);
    }
}

internal sealed class KestrelEcho(bool yields) : ConnectionHandler
{
    public override async Task OnConnectedAsync(ConnectionContext connection)
    {
        PipeReader input = connection.Transport.Input;
        PipeWriter output = connection.Transport.Output;
        ReadResult read;
        do
        {
            read = await input.ReadAsync();
            ReadOnlySequence<byte> rest = read.Buffer;
            while (rest.PositionOf((byte)'\n') is { } end)
            {
                ReadOnlySequence<byte> line = rest.Slice(0, rest.GetPosition(1, end));
                if (yields) await Task.Yield();
                foreach (ReadOnlyMemory<byte> piece in line) output.Write(piece.Span);
                rest = rest.Slice(line.End);
            }
            input.AdvanceTo(rest.Start, rest.End);
            await output.FlushAsync();
        }
        while (!read.IsCompleted);
    }
}
