using System.Collections.Concurrent;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Testing;

/// <summary>
/// Time that moves only when a test says so. Give it to the services that a handler awaits, and to each
/// <see cref="TestConnection"/>: connections that share a clock run together, so one can push to another.
/// </summary>
public sealed class TestClock : TimeProvider
{
    private const int MaxRunsPerCall = 1_000_000;

    private readonly TimerQueue _timers = new();
    private readonly List<TestSocket> _sockets = [];
    private readonly ConcurrentQueue<IThreadPoolWorkItem> _work = new();
    private TaskCompletionSource? _workArrived;

    /// <summary>Makes a clock that stands at the start of the year 2000.</summary>
    public TestClock() => Continuations = new ClockContinuations(_timers);

    internal PendingContinuations Continuations { get; }

    /// <inheritdoc/>
    public override long TimestampFrequency => TimeSpan.TicksPerSecond;

    /// <inheritdoc/>
    public override TimeZoneInfo LocalTimeZone => TimeZoneInfo.Utc;

    /// <inheritdoc/>
    public override long GetTimestamp() => _timers.Ticks;

    /// <inheritdoc/>
    public override DateTimeOffset GetUtcNow() => new DateTimeOffset(2000, 1, 1, 0, 0, 0, TimeSpan.Zero).AddTicks(_timers.Ticks);

    /// <inheritdoc/>
    public override ITimer CreateTimer(TimerCallback callback, object? state, TimeSpan dueTime, TimeSpan period) =>
        _timers.CreateTimer(callback, state, dueTime, period);

    /// <summary>Lets time pass, stopping at each timer and time-out on the way to run whatever it sets off.</summary>
    public void Advance(TimeSpan time)
    {
        ArgumentOutOfRangeException.ThrowIfLessThan(time, TimeSpan.Zero);
        long end = _timers.Ticks + time.Ticks;
        Run();
        while (_sockets.Select(socket => socket.Deadline).Append(_timers.NextDue).Min() is var due && due <= end)
        {
            _timers.MoveTo(due);
            Run();
        }
        _timers.MoveTo(end);
    }

    internal void Add(TestSocket socket) => _sockets.Add(socket);

    internal void Queue(IThreadPoolWorkItem work)
    {
        _work.Enqueue(work);
        NoteWork();
    }

    internal void NoteWork() => Interlocked.Exchange(ref _workArrived, null)?.SetResult();

    /// <summary>Ends once another thread has left something for <see cref="Run"/>.</summary>
    internal Task WhenWorkArrives()
    {
        var arrived = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        Interlocked.Exchange(ref _workArrived, arrived);
        if (!_work.IsEmpty || _sockets.Exists(socket => socket.IsEnqueued)) NoteWork();
        return arrived.Task;
    }

    /// <summary>Does the step, and then runs until nothing is left to do at this moment.</summary>
    internal void Run(Action? step = null)
    {
        // As on a loop, no context of the test's own may catch a continuation.
        SynchronizationContext? tests = SynchronizationContext.Current;
        SynchronizationContext.SetSynchronizationContext(null);
        try
        {
            step?.Invoke();
            for (int runs = 0; TryRunOne(); runs++)
            {
                if (runs > MaxRunsPerCall) throw new InvalidOperationException("A connection keeps asking to run: a real loop would spin.");
            }
        }
        finally
        {
            SynchronizationContext.SetSynchronizationContext(tests);
        }
    }

    private bool TryRunOne()
    {
        bool hasRun = _timers.TryFire();
        foreach (TestSocket socket in _sockets) hasRun |= socket.TryRun();
        if (!_work.TryDequeue(out IThreadPoolWorkItem? work)) return hasRun;

        work.Execute();
        return true;
    }

    /// <summary>A handler that blocks on one of the clock's timers has blocked the test too, so real time must stand in.</summary>
    private sealed class ClockContinuations(TimerQueue timers) : PendingContinuations
    {
        public override bool TryFireTimer(TimeSpan blockedFor)
        {
            long due = timers.NextDue;
            if (due - timers.Ticks > blockedFor.Ticks) return false;

            timers.MoveTo(due);
            return timers.TryFire();
        }
    }
}
