namespace TcpKv.Engine.Tests.Support;

/// <summary>Holds each line while it awaits <paramref name="admit"/>, as behind a concurrency limiter, and then echoes it.</summary>
internal sealed class AwaitingEcho(Func<Task> admit) : AsyncFrameHandler(Framing.Lines)
{
    protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
    {
        await admit();
        session.WriteFrame(frame.Span);
    }
}
