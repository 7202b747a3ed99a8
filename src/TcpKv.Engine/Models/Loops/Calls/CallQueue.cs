namespace TcpKv.Engine.Models.Loops.Calls;

/// <summary>
/// One loop's calls. While one runs, the loop belongs to nobody: whichever thread first clears the call's number owns it
/// next. That is the caller as it returns, or a new thread if it took too long. So no two threads ever own a loop, and the
/// loop's state is never half changed beneath application code.
/// </summary>
internal sealed class CallQueue : IDisposable
{
    private const long NoCall = 0;
    private const long PatienceTicks = 4 * TimeSpan.TicksPerMillisecond;

    // Calls that block come in bursts, and waiting as long for each would add up.
    private const long AlertPatienceTicks = 100 * TimeSpan.TicksPerMicrosecond;
    private const long AlertTicks = 100 * TimeSpan.TicksPerMillisecond;

    // A connection has at most a read and a flush in it.
    private readonly Queue<LoopCall> _calls = new();
    private readonly LoopMonitor _monitor;
    private readonly Alarm _alarm;
    private readonly Action _runLoop;
    private ICallRunner _runner;
    private long _running;
    private long _lastCall;
    private long _startedAt;
    private long _alertUntil;
    private long _challenged;

    /// <param name="monitor">What watches the calls.</param>
    /// <param name="runLoop">Runs the loop on the thread that has taken it over.</param>
    public CallQueue(LoopMonitor monitor, Action runLoop)
    {
        (_monitor, _runLoop) = (monitor, runLoop);
        _runner = monitor.CreateRunner();
        _alarm = new Alarm();
        monitor.Watch(_alarm.Descriptor, this);
    }

    public bool IsEmpty => _calls.Count == 0;

    /// <summary>For the loop's thread, while it runs the engine.</summary>
    public void Add(in LoopCall call) => _calls.Enqueue(call);

    /// <summary>False if the loop was taken over meanwhile: the caller must then touch it no more.</summary>
    public bool TryRunAll()
    {
        ICallRunner runner = _runner;
        bool isQuiet = false;
        while (_calls.TryDequeue(out LoopCall call))
        {
            int stuckCalls = _monitor.ExtraThreads;
            if (stuckCalls >= LoopMonitor.MaxExtraThreads)
            {
                ThreadPool.UnsafeQueueUserWorkItem(call.Callback, call.State, preferLocal: false);
                continue;
            }
            long now = LoopCall.Now;
            long number = ++_lastCall;
            isQuiet |= now - _startedAt > 2 * PatienceTicks;
            _startedAt = now;

            // The call is announced first: an alarm that goes off now either finds it, or is seen here to be spent.
            Interlocked.Exchange(ref _running, number);
            long patience = Patience(now);
            _alarm.RingBetween(now, patience, 2 * patience);
            runner.Run(call, now, stuckCalls);
            if (Interlocked.CompareExchange(ref _running, NoCall, number) != number)
            {
                _monitor.OnThreadEnded();
                return false;
            }
        }
        // On a busy loop the next call puts the alarm off. On a quiet one it would wake the monitor for nothing.
        if (isQuiet) _alarm.Cancel();
        return true;
    }

    /// <summary>For the monitor's thread.</summary>
    public void OnAlarm()
    {
        _alarm.NoteSpent();
        long number = Volatile.Read(ref _running);
        if (number == NoCall) return;

        long now = LoopCall.Now;
        long left = Volatile.Read(ref _startedAt) + Patience(now) - now;
        if (left > 0) _alarm.RingBetween(now, left, left);
        else if (number != _challenged && _monitor.TryStartThread(this, number)) _challenged = number;
        else if (number != _challenged) _alarm.RingBetween(now, PatienceTicks, PatienceTicks);
    }

    /// <summary>For the new thread. It makes the attempt itself, so one that fails to start can't leave the loop with no owner.</summary>
    public void TakeOver(long number)
    {
        if (Interlocked.CompareExchange(ref _running, NoCall, number) != number)
        {
            _monitor.OnThreadEnded();
            return;
        }

        // An alert doesn't prolong itself: on a busy host many calls outlast its patience.
        if (_startedAt >= _alertUntil) Volatile.Write(ref _alertUntil, LoopCall.Now + AlertTicks);
        _runner.OnHandOver();
        _runner = _monitor.CreateRunner();
        _runLoop();
    }

    public void Dispose() => _alarm.Dispose();

    private long Patience(long now) => now < Volatile.Read(ref _alertUntil) ? AlertPatienceTicks : PatienceTicks;
}
