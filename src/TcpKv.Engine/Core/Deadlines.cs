using System.Diagnostics;
using static TcpKv.Engine.Core.ServerContext;

namespace TcpKv.Engine.Core;

/// <summary>
/// One connection's clocks. The model knows only the earliest deadline, and hears of it only when it moves earlier.
/// One that has moved later fires in vain and is armed again, so a busy connection touches the model's timers about
/// once per time-out. <see cref="TimeoutControl"/> says which clocks count when.
/// </summary>
internal struct Deadlines()
{
    // While the frame clock runs this is when it runs out; while it stands still, the time spent so far.
    private long _frameTicks;
    private long _activeAt;
    private long _sendProgressAt;
    private bool _isFrameClockRunning;
    private bool _wasBusy;

    /// <summary>When the model will next run the connection for the sake of time.</summary>
    public long Armed { get; set; } = Never;

    public long TimerDue { get; set; } = Never;

    /// <summary>The end of the handshake, of the wait for replies after the peer's FIN, or of lingering.</summary>
    public long PhaseDue { get; set; } = Never;

    /// <summary>When <see cref="PeerWatch"/> next asks the kernel about the peer.</summary>
    public long CheckDue { get; private set; } = Never;

    /// <summary>Whether the kernel has been given output that the peer isn't known to have acknowledged.</summary>
    public bool HasUnconfirmedOutput { get; set; }

    /// <summary>Whether the last time-out was put off because the server was late.</summary>
    public bool WasPostponed { get; set; }

    public readonly long ActiveAt => _activeAt;

    public readonly long SendProgressAt => _sendProgressAt;

    public readonly long FrameDue => _isFrameClockRunning ? _frameTicks : Never;

    public readonly long IdleDue(Timeouts timeouts) => timeouts.IdleTicks > 0 && !_wasBusy ? _activeAt + timeouts.IdleTicks : Never;

    public readonly long SendDue(Timeouts timeouts) => timeouts.SendTicks > 0 ? _sendProgressAt + timeouts.SendTicks : Never;

    /// <summary>Each reply that leaves starts the wait for the next afresh.</summary>
    public readonly long FinishDue(Timeouts timeouts) => Math.Max(PhaseDue, _sendProgressAt + timeouts.FinishTicks);

    public void NoteActivity(long now) => _activeAt = now;

    public void NoteSendProgress(long at) => _sendProgressAt = Math.Max(_sendProgressAt, at);

    /// <summary>The idle time counts from the end of the last run that found the connection busy.</summary>
    public void NoteBusy(bool isBusy, long now)
    {
        if (isBusy || _wasBusy) _activeAt = now;
        _wasBusy = isBusy;
    }

    public void CheckBy(long due) => CheckDue = Math.Min(CheckDue, due);

    public void EndCheck() => CheckDue = Never;

    public void ResetFrameClock()
    {
        _isFrameClockRunning = false;
        _frameTicks = 0;
    }

    /// <summary>The clock stands still while the server isn't reading, since that delay isn't the peer's.</summary>
    public void RunFrameClock(bool runs, long now, Timeouts timeouts)
    {
        if (runs == _isFrameClockRunning || timeouts.FrameTicks == 0) return;

        // One sum turns the time spent into the end, and the end into the time spent.
        _frameTicks = now + timeouts.FrameTicks - _frameTicks;
        _isFrameClockRunning = runs;
    }

    /// <summary>Lets no time-out run out before <paramref name="until"/>.</summary>
    public void Postpone(long until, Timeouts timeouts)
    {
        Debug.Assert(until != Never, "Every wait has an end.");
        _activeAt = Math.Max(_activeAt, until - timeouts.IdleTicks);
        if (timeouts.SendTicks > 0) NoteSendProgress(until - timeouts.SendTicks);
        PhaseDue = Math.Max(PhaseDue, until);
        if (_isFrameClockRunning) _frameTicks = Math.Max(_frameTicks, until);
    }
}
