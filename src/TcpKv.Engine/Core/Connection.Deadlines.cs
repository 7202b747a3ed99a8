using static TcpKv.Engine.Core.ServerContext;

namespace TcpKv.Engine.Core;

// Deadlines: the model knows only the earliest, and hears of it only when it moves earlier. One that has moved later
// fires in vain and is armed again, so a busy connection touches the model's timers about once per time-out.
internal abstract partial class Connection
{
    public const long LingerTicks = 3 * TimeSpan.TicksPerSecond;

    // Time-outs are rounded up to about 50 ms, so that those of many connections share one wake-up.
    private const long TimeoutRounding = (1 << 19) - 1;

    private long _armedDeadline = Never;
    private long _timerDue = Never;
    private long _frameDue = Never;
    private long _frameTicksSpent;
    private long _activeAt;
    private long _sendProgressAt;
    private long _lingerUntil = Never;
    private bool _wasBusy;

    /// <summary>This connection's place in its model's <see cref="DeadlineHeap"/>.</summary>
    public int HeapIndex { get; set; } = DeadlineHeap.Absent;

    private long TimerDue => _timerDue == Never || _isHandlerDone || IsSocketBehind ? Never : _timerDue;

    private long SendDue => _isSendInFlight && Server.SendTimeoutTicks > 0 ? _sendProgressAt + Server.SendTimeoutTicks : Never;

    private long IdleDue => Server.IdleTimeoutTicks > 0 && State == ConnectionState.Open && !_wasBusy
        ? _activeAt + Server.IdleTimeoutTicks
        : Never;

    // The turn's clock may be older than the request, and a timer must never be early.
    public void SetTimer(TimeSpan delay) => _timerDue = Server.ReadClock() + Math.Clamp(delay.Ticks, 0, Never / 2);

    public void CancelTimer() => _timerDue = Never;

    /// <summary>Asks for <see cref="Advance"/> at <paramref name="due"/>, in place of any earlier request. <see cref="Never"/> withdraws it.</summary>
    protected abstract void ArmDeadline(long due);

    /// <summary>How long ago the peer last took bytes from the kernel's own buffer, if the system tells.</summary>
    protected virtual TimeSpan? TimeSincePeerRead() => null;

    private void ResetFrameClock() => (_frameDue, _frameTicksSpent) = (Never, 0);

    private void ExpireDeadlines()
    {
        long now = _worker.Now;
        if (State == ConnectionState.Closed) return;

        ArmDeadline(_armedDeadline = Never);
        if (now >= _lingerUntil)
        {
            Close(reset: false);
        }
        else if (now >= SendDue && IsPeerStalled(now))
        {
            Abort(_worker, CloseReason.SendTimeout);
        }
        else
        {
            if (now >= TimerDue)
            {
                _timerDue = Never;
                Call(Callback.Timer);
            }
            if (now >= _frameDue && State == ConnectionState.Open) RefuseInput(CloseReason.FrameTimeout);
            if (now >= IdleDue) ExpireIdle(now);
        }
    }

    // The kernel reports a socket writable only once a third of its buffer is free, which can take a slow reader
    // longer than the time-out.
    private bool IsPeerStalled(long now)
    {
        if (TimeSincePeerRead() is { } quiet) _sendProgressAt = Math.Max(_sendProgressAt, now - quiet.Ticks);
        return now >= SendDue;
    }

    private void ExpireIdle(long now)
    {
        if (_isSendInFlight || IsReplyOwed) _activeAt = now;
        else RefuseInput(CloseReason.IdleTimeout);
    }

    private void UpdateDeadline()
    {
        long now = _worker.Now;
        bool isReading = State == ConnectionState.Open && WantsInput;
        if (Server.IdleTimeoutTicks > 0)
        {
            bool isBusy = !isReading || IsReplyOwed;
            if (isBusy || _wasBusy) _activeAt = now;
            _wasBusy = isBusy;
        }
        RunFrameClock(isReading && (_isInsideFrame || !_input.IsEmpty), now);

        long timeout = Math.Min(Math.Min(SendDue, IdleDue), Math.Min(_frameDue, _lingerUntil));
        long due = Math.Min(TimerDue, timeout | TimeoutRounding);
        if (due < _armedDeadline) ArmDeadline(_armedDeadline = due);
    }

    // The clock stands still while the server isn't reading, since that delay isn't the peer's.
    private void RunFrameClock(bool runs, long now)
    {
        if (runs == (_frameDue != Never) || Server.FrameTimeoutTicks == 0) return;

        if (runs) _frameDue = now + Server.FrameTimeoutTicks - _frameTicksSpent;
        else (_frameTicksSpent, _frameDue) = (Server.FrameTimeoutTicks - (_frameDue - now), Never);
    }
}
