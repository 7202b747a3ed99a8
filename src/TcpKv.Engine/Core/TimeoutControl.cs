using static TcpKv.Engine.Core.ServerContext;

namespace TcpKv.Engine.Core;

/// <summary>The rules of time: which of a connection's <see cref="Deadlines"/> count now, and what happens when one passes.</summary>
internal readonly ref struct TimeoutControl(Connection connection, ref Deadlines deadlines, in HandlerInvoker handler, in Output output)
{
    // Time-outs are rounded up to about 50 ms, so that those of many connections share one wake-up.
    private const long Rounding = (1 << 19) - 1;

    private const long StuckPushTicks = TimeSpan.TicksPerSecond;
    private const long LateTicks = 100 * TimeSpan.TicksPerMillisecond;
    private const long GraceTicks = 300 * TimeSpan.TicksPerMillisecond;

    private readonly ref Deadlines _deadlines = ref deadlines;
    private readonly ref readonly HandlerInvoker _handler = ref handler;
    private readonly ref readonly Output _output = ref output;

    // A call that copies a body owes its reply only once the body has come.
    private bool IsServerBehind => connection.IsReplyOwed && _handler.Current is not { WaitsForInput: true };

    /// <summary>Brings the clocks up to date with what the run has done, and arms the earliest.</summary>
    public void Plan()
    {
        Timeouts timeouts = connection.Timeouts;
        long now = connection.Now;
        bool wantsInput = connection.WantsInput;
        bool isReading = wantsInput && connection.State == ConnectionState.Open && _handler.HasStarted;
        if (timeouts.IdleTicks > 0) _deadlines.NoteBusy(!(isReading || connection.IsHeldUpByPushes) || IsServerBehind, now);
        _deadlines.RunFrameClock(isReading && connection.HasPartOfFrame, now, timeouts);
        if (!wantsInput) _deadlines.CheckBy(now + PeerWatch.WhileNotReadingTicks);

        long timeout = Math.Min(_deadlines.IdleDue(timeouts), _deadlines.FrameDue);
        timeout = Math.Min(timeout, Math.Min(SendDue(), PhaseDue()));
        timeout = Math.Min(timeout, _deadlines.CheckDue);
        long due = Math.Min(TimerDue(), timeout | Rounding);
        if (due < _deadlines.Armed) connection.Arm(due);
    }

    /// <summary>Acts on whatever has come due. The armed deadline has passed.</summary>
    public void Expire()
    {
        long now = connection.Now;
        long lateTicks = now - _deadlines.Armed;
        connection.Arm(Never);

        if (connection.State == ConnectionState.Lingering)
        {
            if (now >= _deadlines.PhaseDue && !Linger.TryExtend(connection, ref _deadlines)) connection.CloseInOrder();
            else if (now >= _deadlines.CheckDue) _deadlines.EndCheck();
            return;
        }
        if (now >= _deadlines.CheckDue && PeerWatch.Check(connection, ref _deadlines, _output.IsLeaving) == PeerState.Finished)
            NotePeerFinished();
        if (now >= TimerDue())
        {
            _deadlines.TimerDue = Never;
            connection.Call(Callback.Timer);
        }
        if (connection.State == ConnectionState.Closed) return;

        if (FindTimeout(now) is not (CloseReason reason, long allowedTicks)) _deadlines.WasPostponed = false;
        else if (!TryPostpone(reason, allowedTicks, lateTicks)) Enforce(reason);
    }

    /// <summary>The peer has sent its FIN, whether or not that has been read.</summary>
    public void NotePeerFinished()
    {
        long finishTicks = connection.Timeouts.FinishTicks;
        if (finishTicks > 0 && _deadlines.PhaseDue == Never && _handler.HasStarted)
            _deadlines.PhaseDue = connection.Now + finishTicks;
    }

    private long TimerDue() =>
        _deadlines.TimerDue == Never || !_handler.IsActive || _output.IsSocketBehind
            ? Never
            : _deadlines.TimerDue;

    private long SendDue() =>
        _output.IsSendInFlight ? _deadlines.SendDue(connection.Timeouts) : Never;

    private long PhaseDue()
    {
        long due = _deadlines.PhaseDue;
        if (due == Never || connection.State == ConnectionState.Lingering || connection.IsHandshaking) return due;

        return connection.IsReplyOwed ? _deadlines.FinishDue(connection.Timeouts) : Never;
    }

    private (CloseReason Reason, long AllowedTicks)? FindTimeout(long now)
    {
        Timeouts timeouts = connection.Timeouts;

        if (now >= SendDue()) RefreshSendProgress(now);
        if (now >= SendDue()) return (CloseReason.SendTimeout, timeouts.SendTicks);

        if (now >= PhaseDue())
        {
            if (connection.IsHandshaking) return (CloseReason.HandshakeTimeout, timeouts.HandshakeTicks);
            if (!_output.IsLeaving) return (CloseReason.FinishTimeout, timeouts.FinishTicks);

            // A reply is leaving, and that has the send time-out.
            _deadlines.PhaseDue = now + timeouts.FinishTicks;
        }
        if (connection.State != ConnectionState.Open) return null;
        if (now >= _deadlines.FrameDue) return (CloseReason.FrameTimeout, timeouts.FrameTicks);
        if (now < _deadlines.IdleDue(timeouts)) return null;

        long idleAt = FindIdleTime(now, timeouts.IdleTicks);
        if (now >= idleAt) return (CloseReason.IdleTimeout, timeouts.IdleTicks);

        _deadlines.NoteActivity(idleAt - timeouts.IdleTicks);
        return null;
    }

    /// <summary>When a peer that has been silent for long enough can next count as idle.</summary>
    private long FindIdleTime(long now, long idleTicks)
    {
        if (IsServerBehind) return now + idleTicks;
        if (!_output.IsLeaving) return now;
        if (!_output.HasOnlyPushes || connection.HasUnreadInput()) return now + idleTicks;

        RefreshSendProgress(now);
        return _deadlines.SendProgressAt + Math.Min(idleTicks, StuckPushTicks);
    }

    // The kernel reports a socket writable only once a third of its buffer is free, which can take a slow reader
    // longer than the time-out.
    private void RefreshSendProgress(long now)
    {
        if (connection.ReadDelivery() is { } delivery) _deadlines.NoteSendProgress(now - delivery.TimeSincePeerRead.Ticks);
    }

    /// <summary>Puts a time-out off if the delay may be the server's own: it was paused, it is late, or it has yet to read.</summary>
    private bool TryPostpone(CloseReason reason, long allowedTicks, long lateTicks)
    {
        long now = connection.Now;
        ProcessPause pause = connection.Server.LastPause;
        long until = pause.EndedAt + Math.Min(pause.Ticks, allowedTicks);

        // Lateness counts once, or a server that is always behind would never close anyone.
        if (lateTicks > LateTicks && !_deadlines.WasPostponed)
            until = Math.Max(until, now + Math.Max(GraceTicks, Math.Min(lateTicks, allowedTicks)));

        bool awaitsInput = reason is not (CloseReason.SendTimeout or CloseReason.FinishTimeout);
        if (until <= now && awaitsInput && connection.State == ConnectionState.Open && connection.WantsInput && connection.HasUnreadInput())
            until = now + GraceTicks;
        if (until <= now) return false;

        _deadlines.WasPostponed = true;
        _deadlines.Postpone(until, connection.Timeouts);
        return true;
    }

    private void Enforce(CloseReason reason)
    {
        // An orderly close would wait behind the pushes that are stuck.
        bool isStuck = reason == CloseReason.IdleTimeout && _output.IsLeaving;
        if (isStuck || reason is CloseReason.SendTimeout or CloseReason.FinishTimeout) connection.Abort(reason);
        else connection.RefuseInput(reason);
    }
}
