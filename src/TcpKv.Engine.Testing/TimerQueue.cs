namespace TcpKv.Engine.Testing;

/// <summary>The time and the timers of a <see cref="TestClock"/>. It tells when the next is due, so that connections can run between one timer and the next.</summary>
internal sealed class TimerQueue
{
    private const long Never = long.MaxValue;

    private readonly List<Timer> _timers = [];
    private long _ticks;

    public long Ticks => Volatile.Read(ref _ticks);

    public long NextDue
    {
        get
        {
            lock (_timers) return _timers.Count == 0 ? Never : _timers.Min(timer => timer.Due);
        }
    }

    public ITimer CreateTimer(TimerCallback callback, object? state, TimeSpan dueTime, TimeSpan period)
    {
        var timer = new Timer(this, () => callback(state));
        timer.Change(dueTime, period);
        return timer;
    }

    public void MoveTo(long ticks) => Volatile.Write(ref _ticks, Math.Max(ticks, Ticks));

    /// <summary>Fires the earliest timer that is due. Returns whether there was one.</summary>
    public bool TryFire()
    {
        Timer? due;
        lock (_timers)
        {
            due = _timers.Where(timer => timer.Due <= Ticks).MinBy(timer => timer.Due);
            due?.Repeat();
        }
        due?.Fire();
        return due is not null;
    }

    private sealed class Timer(TimerQueue clock, Action callback) : ITimer
    {
        private TimeSpan _period;
        private bool _isDisposed;

        public long Due { get; private set; }

        public void Fire() => callback();

        public void Repeat() => Change(_period > TimeSpan.Zero ? _period : Timeout.InfiniteTimeSpan, _period);

        public bool Change(TimeSpan dueTime, TimeSpan period)
        {
            lock (clock._timers)
            {
                clock._timers.Remove(this);
                if (_isDisposed) return false;

                _period = period;
                Due = clock.Ticks + dueTime.Ticks;
                if (dueTime != Timeout.InfiniteTimeSpan) clock._timers.Add(this);
                return true;
            }
        }

        public void Dispose()
        {
            lock (clock._timers)
            {
                _isDisposed = true;
                clock._timers.Remove(this);
            }
        }

        public ValueTask DisposeAsync()
        {
            Dispose();
            return default;
        }
    }
}
