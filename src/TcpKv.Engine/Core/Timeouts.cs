namespace TcpKv.Engine.Core;

/// <summary>One port's time-outs, in ticks of the server's clock. 0 is no limit.</summary>
internal sealed record Timeouts(long IdleTicks, long FrameTicks, long SendTicks, long FinishTicks, long HandshakeTicks)
{
    public static Timeouts From(TcpServerOptions server) => new(
        Ticks(server.IdleTimeoutSeconds),
        Ticks(server.FrameTimeoutSeconds),
        Ticks(server.SendTimeoutSeconds),
        Ticks(server.FinishTimeoutSeconds),
        Ticks(server.HandshakeTimeoutSeconds));

    private static long Ticks(double seconds) => TimeSpan.FromSeconds(seconds).Ticks;
}
