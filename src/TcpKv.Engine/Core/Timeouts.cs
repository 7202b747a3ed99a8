namespace TcpKv.Engine.Core;

/// <summary>One port's time-outs, in ticks of the server's clock. 0 is no limit.</summary>
internal sealed record Timeouts(long IdleTicks, long FrameTicks, long SendTicks, long FinishTicks, long HandshakeTicks)
{
    public static Timeouts From(TcpServerOptions server, ListenerOptions port) => new(
        Ticks(port.IdleTimeoutSeconds ?? server.IdleTimeoutSeconds),
        Ticks(port.FrameTimeoutSeconds ?? server.FrameTimeoutSeconds),
        Ticks(port.SendTimeoutSeconds ?? server.SendTimeoutSeconds),
        Ticks(port.FinishTimeoutSeconds ?? server.FinishTimeoutSeconds),
        Ticks(port.HandshakeTimeoutSeconds ?? server.HandshakeTimeoutSeconds));

    private static long Ticks(double seconds) => TimeSpan.FromSeconds(seconds).Ticks;
}
