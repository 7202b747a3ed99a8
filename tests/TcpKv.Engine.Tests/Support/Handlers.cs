using System.Text;

namespace TcpKv.Engine.Tests.Support;

internal delegate void LineAction(string line, ref Outbox outbox);

/// <summary>A synchronous handler of lines that a test writes in place.</summary>
internal sealed class Lines(LineAction onLine) : FramedHandler(Framing.Lines)
{
    protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => onLine(Encoding.UTF8.GetString(payload), ref outbox);
}

/// <summary>An async handler of lines that a test writes in place.</summary>
internal sealed class AsyncLines(Func<ReadOnlyMemory<byte>, Session, ValueTask> onLine) : AsyncFrameHandler(Framing.Lines)
{
    public Func<Session, ValueTask>? OnStart { get; init; }

    public Func<Session, ValueTask>? OnRing { get; init; }

    public TaskCompletionSource<CloseReason> Closed { get; } = new();

    protected override ValueTask OnConnectAsync(Session session) => OnStart?.Invoke(session) ?? default;

    protected override ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session) => onLine(frame, session);

    protected override ValueTask OnTimerAsync(Session session) => OnRing?.Invoke(session) ?? default;

    protected override ValueTask OnCloseAsync(CloseReason reason, Session session)
    {
        Closed.SetResult(reason);
        return default;
    }
}

internal static class Bytes
{
    public static string Text(this byte[] bytes) => Encoding.UTF8.GetString(bytes);
}
