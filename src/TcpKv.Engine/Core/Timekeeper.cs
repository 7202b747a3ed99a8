using static TcpKv.Engine.Core.ServerContext;

namespace TcpKv.Engine.Core;

/// <summary>The rules of time: which of a connection's <see cref="Deadlines"/> count now, and what happens when one passes.</summary>
internal static class Timekeeper
{
    public const long LingerTicks = 3 * TimeSpan.TicksPerSecond;

    // Time-outs are rounded up to about 50 ms, so that those of many connections share one wake-up.
    private const long Rounding = (1 << 19) - 1;

    private const long LateTicks = 100 * TimeSpan.TicksPerMillisecond;
    private const long GraceTicks = 300 * TimeSpan.TicksPerMillisecond;

    /// <summary>Brings the clocks up to date with what the turn has done, and arms the earliest.</summary>
    public static void Plan(Connection connection)
    {
        ref Deadlines deadlines = ref connection.Deadlines;
        Timeouts timeouts = connection.Timeouts;
        long now = connection.Now;
        bool wantsInput = connection.WantsInput;
        bool isReading = wantsInput && connection.State == ConnectionState.Open && connection.Handler.HasStarted;
        if (timeouts.IdleTicks > 0) deadlines.NoteBusy(!isReading || connection.IsReplyOwed, now);
        deadlines.RunFrameClock(isReading && connection.HasPartOfFrame, now, timeouts);
        if (!wantsInput) deadlines.LookBy(now + PeerWatch.WhileNotReadingTicks);

        long timeout = Math.Min(deadlines.IdleDue(timeouts), deadlines.FrameDue);
        timeout = Math.Min(timeout, Math.Min(SendDue(connection), PhaseDue(connection)));
        timeout = Math.Min(timeout, deadlines.LookDue);
        long due = Math.Min(TimerDue(connection), timeout | Rounding);
        if (due < deadlines.Armed) connection.Arm(due);
    }

    /// <summary>Acts on whatever has come due. The armed deadline has passed.</summary>
    public static void Expire(Connection connection)
    {
        ref Deadlines deadlines = ref connection.Deadlines;
        long now = connection.Now;
        long lateTicks = now - deadlines.Armed;
        connection.Arm(Never);

        if (connection.State == ConnectionState.Lingering)
        {
            if (now >= deadlines.PhaseDue) connection.EndLingering();
            else if (now >= deadlines.LookDue) deadlines.EndLook();
            return;
        }
        if (now >= deadlines.LookDue) PeerWatch.Look(connection);
        if (now >= TimerDue(connection))
        {
            deadlines.TimerDue = Never;
            connection.Call(Callback.Timer);
        }
        if (connection.State == ConnectionState.Closed) return;

        if (FindTimeout(connection, now) is not (CloseReason reason, long allowedTicks)) deadlines.WasExcused = false;
        else if (!TryExcuse(connection, reason, allowedTicks, lateTicks)) Enforce(connection, reason);
    }

    /// <summary>The peer has sent its FIN, whether or not that has been read.</summary>
    public static void NotePeerFinished(Connection connection)
    {
        long finishTicks = connection.Timeouts.FinishTicks;
        if (finishTicks > 0 && connection.Deadlines.PhaseDue == Never && connection.Handler.HasStarted)
            connection.Deadlines.PhaseDue = connection.Now + finishTicks;
    }

    private static long TimerDue(Connection connection) =>
        connection.Deadlines.TimerDue == Never || !connection.Handler.IsActive || connection.Output.IsSocketBehind
            ? Never
            : connection.Deadlines.TimerDue;

    private static long SendDue(Connection connection) =>
        connection.Output.IsSendInFlight ? connection.Deadlines.SendDue(connection.Timeouts) : Never;

    private static long PhaseDue(Connection connection)
    {
        long due = connection.Deadlines.PhaseDue;
        if (due == Never || connection.State == ConnectionState.Lingering || !connection.Handler.HasStarted) return due;

        return connection.IsReplyOwed ? connection.Deadlines.FinishDue(connection.Timeouts) : Never;
    }

    private static (CloseReason Reason, long AllowedTicks)? FindTimeout(Connection connection, long now)
    {
        ref Deadlines deadlines = ref connection.Deadlines;
        Timeouts timeouts = connection.Timeouts;

        // The kernel reports a socket writable only once a third of its buffer is free, which can take a slow reader
        // longer than the time-out.
        if (now >= SendDue(connection) && connection.Probe.ReadDelivery() is { } delivery)
            deadlines.NoteSendProgress(now - delivery.TimeSincePeerRead.Ticks);
        if (now >= SendDue(connection)) return (CloseReason.SendTimeout, timeouts.SendTicks);

        if (now >= PhaseDue(connection))
        {
            if (!connection.Handler.HasStarted) return (CloseReason.HandshakeTimeout, timeouts.HandshakeTicks);
            if (!connection.Output.IsSendInFlight) return (CloseReason.FinishTimeout, timeouts.FinishTicks);

            // A reply is leaving, and that has the send time-out.
            deadlines.PhaseDue = now + timeouts.FinishTicks;
        }
        if (connection.State != ConnectionState.Open) return null;
        if (now >= deadlines.FrameDue) return (CloseReason.FrameTimeout, timeouts.FrameTicks);
        if (now < deadlines.IdleDue(timeouts)) return null;
        if (!connection.Output.IsSendInFlight && !connection.IsReplyOwed) return (CloseReason.IdleTimeout, timeouts.IdleTicks);

        deadlines.NoteActivity(now);
        return null;
    }

    /// <summary>Puts a time-out off if the delay may be the server's own: it was paused, it is late, or it has yet to read.</summary>
    private static bool TryExcuse(Connection connection, CloseReason reason, long allowedTicks, long lateTicks)
    {
        ref Deadlines deadlines = ref connection.Deadlines;
        long now = connection.Now;
        ProcessPause pause = connection.Server.LastPause;
        long until = pause.EndedAt + Math.Min(pause.Ticks, allowedTicks);

        // Lateness counts once, or a server that is always behind would never close anyone.
        if (lateTicks > LateTicks && !deadlines.WasExcused)
            until = Math.Max(until, now + Math.Max(GraceTicks, Math.Min(lateTicks, allowedTicks)));

        bool awaitsInput = reason is not (CloseReason.SendTimeout or CloseReason.FinishTimeout);
        if (until <= now && awaitsInput && connection.State == ConnectionState.Open && connection.WantsInput && connection.Probe.HasUnreadInput())
            until = now + GraceTicks;
        if (until <= now) return false;

        deadlines.WasExcused = true;
        deadlines.Postpone(until, connection.Timeouts);
        return true;
    }

    private static void Enforce(Connection connection, CloseReason reason)
    {
        if (reason is CloseReason.SendTimeout or CloseReason.FinishTimeout) connection.Abort(reason);
        else connection.RefuseInput(reason);
    }
}
