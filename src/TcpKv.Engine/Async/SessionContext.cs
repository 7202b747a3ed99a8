using System.Runtime.ExceptionServices;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Async;

/// <summary>
/// Brings an async handler's continuations back to its connection's thread. On a loop, an <c>await</c> that yields then
/// costs no change of thread. Once the connection has gone they run on the thread pool.
/// </summary>
/// <remarks>
/// The handler's code runs only on a thread that holds this object's monitor. A thread that blocks gives the monitor up,
/// and the pool runs the continuations meanwhile. They don't run on the blocked thread itself, where they would walk
/// through any lock that it holds, and could block in turn on something that only the frames below them can release.
/// </remarks>
internal sealed class SessionContext : SynchronizationContext, IThreadPoolWorkItem, PendingContinuations.IOwner
{
    private readonly Queue<(SendOrPostCallback Callback, object? State)> _posted = new();
    private readonly Session _session;
    private PendingContinuations? _listedIn;
    private Cleanup? _afterClose;
    private volatile int _blockedThreads;

    /// <summary>Whether a run of the posted work has been asked for, and hasn't ended.</summary>
    private bool _isScheduled;

    /// <summary>Whether the pool has been asked for a run because the connection's thread is held up, and none has begun since.</summary>
    private volatile bool _isOverdue;

    public SessionContext(Session session)
    {
        _session = session;
        SetWaitNotificationRequired();
    }

    public bool IsCurrent => Current == this;

    /// <summary>Whether the code that runs now is on the pool in place of the connection's thread, and so mustn't touch the connection.</summary>
    public bool IsOffloaded { get; private set; }

    public bool IsBlocked => _blockedThreads > 0;

    private object Gate => this;

    public Scope Enter()
    {
        Monitor.Enter(Gate);
        var scope = new Scope(this, Current);
        SetSynchronizationContext(this);
        return scope;
    }

    public override SynchronizationContext CreateCopy() => this;

    // The default hash code lives in the object's header, and would push the monitor out of it into a slower, larger one.
    public override int GetHashCode() => _session.Id.GetHashCode();

    public override void Post(SendOrPostCallback d, object? state)
    {
        bool wasScheduled;
        lock (_posted)
        {
            _posted.Enqueue((d, state));
            wasScheduled = _isScheduled;
            _isScheduled = true;
            if (!wasScheduled) (_listedIn = _session.Continuations)?.Add(this);
        }
        if (IsBlocked) Offload();
        if (!wasScheduled) Schedule();
    }

    /// <summary>The runtime calls this in place of blocking a thread that is in this context.</summary>
    public override int Wait(nint[] waitHandles, bool waitAll, int millisecondsTimeout)
    {
        if (millisecondsTimeout == 0 || !Monitor.IsEntered(Gate)) return WaitHelper(waitHandles, waitAll, millisecondsTimeout);

        // What follows takes locks of its own, which mustn't come back here.
        SetSynchronizationContext(null);
        try
        {
            var wait = new BlockingWait(timeoutMs => WaitHelper(waitHandles, waitAll, timeoutMs), millisecondsTimeout);
            return wait.TryFinishAsLock() ?? WaitOutside(wait);
        }
        finally
        {
            SetSynchronizationContext(this);
        }
    }

    /// <summary>
    /// Runs what has been posted so far. What that posts waits for the next run, so that a loop of yields can't hold
    /// the thread.
    /// </summary>
    public void RunPosted()
    {
        try
        {
            RunBatch();
        }
        finally
        {
            ScheduleRest();
        }
    }

    public void Offload()
    {
        if (!Interlocked.Exchange(ref _isOverdue, true))
            ThreadPool.UnsafeQueueUserWorkItem(static context => context.RunOffloaded(), this, preferLocal: false);
    }

    /// <summary>The connection has just closed, and its thread will run no more of its work.</summary>
    public void ContinueAfterClose(Cleanup cleanup)
    {
        lock (_posted)
        {
            _afterClose = cleanup;
            _isScheduled = true;
        }
        Execute();
    }

    public void Execute()
    {
        try
        {
            using (Enter()) RunPosted();
        }
        catch (Exception error)
        {
            // Only an `async void` method throws here.
            _afterClose!.Report(error);
        }
    }

    private int WaitOutside(BlockingWait wait)
    {
        bool wasOffloaded = IsOffloaded;
        IsOffloaded = false;
        Interlocked.Increment(ref _blockedThreads);
        int depth = 0;
        for (; Monitor.IsEntered(Gate); depth++) Monitor.Exit(Gate);
        try
        {
            if (CountPosted() > 0) Offload();
            return wasOffloaded ? wait.Finish() : wait.FinishOnConnectionThread(_session);
        }
        finally
        {
            Interlocked.Decrement(ref _blockedThreads);
            for (; depth > 0; depth--) Monitor.Enter(Gate);
            IsOffloaded = wasOffloaded;

            // The rest can wait for the connection's own thread again.
            if (!IsBlocked) _isOverdue = false;
        }
    }

    private void RunOffloaded()
    {
        using Scope scope = Enter();
        if (!_isOverdue) return;

        IsOffloaded = true;
        try
        {
            RunBatch();
        }
        catch (Exception error)
        {
            // Only an `async void` method throws here.
            if (_afterClose is { } cleanup) cleanup.Report(error);
            else _session.Do(error, static (_, error) => ExceptionDispatchInfo.Throw(error));

            // A blocked thread may be waiting for the rest of the batch.
            Offload();
        }
        IsOffloaded = false;

        // The handler's call may have ended here, and only the connection's thread can go on from that.
        Schedule();
    }

    private void RunBatch()
    {
        _isOverdue = false;

        // While a callback is blocked, another thread may take the rest.
        for (int count = CountPosted(); count > 0; count--)
        {
            (SendOrPostCallback Callback, object? State) next;
            lock (_posted)
            {
                if (!_posted.TryDequeue(out next)) return;
            }
            next.Callback(next.State);
        }
    }

    private int CountPosted()
    {
        lock (_posted) return _posted.Count;
    }

    private void ScheduleRest()
    {
        lock (_posted)
        {
            _isScheduled = _posted.Count > 0;
            if (!_isScheduled)
            {
                _listedIn?.Remove(this);
                _listedIn = null;
                return;
            }
        }
        Schedule();
    }

    private void Schedule()
    {
        if (Volatile.Read(ref _afterClose) is { } cleanup) cleanup.Queue(this);
        else _session.Connection.Resume();
    }

    public readonly ref struct Scope(SessionContext context, SynchronizationContext? previous)
    {
        public void Dispose()
        {
            SetSynchronizationContext(previous);
            Monitor.Exit(context.Gate);
        }
    }
}
