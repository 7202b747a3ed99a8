using System.Runtime.ExceptionServices;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Polling;

/// <summary>Application code that is ready to run.</summary>
internal readonly record struct Call(Action<object?> Callback, object? State);

/// <summary>One of a set of <see cref="PollingThreads"/>. It runs application code as a thread of the pool would.</summary>
internal sealed class PollingThread(PollingThreads set, string name)
{
    [ThreadStatic] private static PollingThread? _current;

    private Thread _thread = null!;
    private ExecutionContext _cleanContext = null!;
    private IThreadPoolWorkItem? _deferred;
    private int? _cpuClock;
    private long _completedCalls;
    private long _callStartedAtMs = long.MaxValue;

    /// <summary>Null on any other thread.</summary>
    public static PollingThread? Current => _current;

    public PollingThreads Set => set;

    public long CompletedCalls => Volatile.Read(ref _completedCalls);

    /// <summary>When its call began, by <see cref="Environment.TickCount64"/>, or <see cref="long.MaxValue"/> between calls.</summary>
    public long CallStartedAtMs => Volatile.Read(ref _callStartedAtMs);

    public long CpuTicks => _cpuClock is { } clock ? Libc.ReadClockTicks(clock) : 0;

    /// <summary>When this thread last looked at the set's rate of calls, and how many the set had completed.</summary>
    public (long Timestamp, long Calls) LastRateCheck { get; set; }

    public void Start(Action<PollingThread> run)
    {
        _thread = new Thread(() =>
        {
            (_current, _cleanContext, _cpuClock) = (this, ExecutionContext.Capture()!, Libc.CurrentThreadCpuClock());
            run(this);
        })
        { Name = name, IsBackground = true };
        _thread.UnsafeStart();
    }

    /// <summary>
    /// Puts off a little work that doesn't block, such as a send, until the current call has returned. That is allowed only while
    /// the set is batching, since the thread on the timer then does the work if the call blocks.
    /// </summary>
    public bool TryDefer(IThreadPoolWorkItem work)
    {
        if (!set.IsBatching) return false;

        IThreadPoolWorkItem? earlier = Interlocked.CompareExchange(ref _deferred, work, null);
        return (earlier is null || earlier == work) && set.IsBatching;
    }

    /// <summary>Any thread may call it.</summary>
    public void RunDeferred()
    {
        if (_deferred is not null) Interlocked.Exchange(ref _deferred, null)?.Execute();
    }

    /// <summary>It never throws.</summary>
    public void Run(Call call)
    {
        Volatile.Write(ref _callStartedAtMs, Environment.TickCount64);
        try
        {
            call.Callback(call.State);
        }
        catch (Exception error)
        {
            RethrowOnPool(error);
        }
        Volatile.Write(ref _callStartedAtMs, long.MaxValue);
        ResetAsThePoolDoes();
        Volatile.Write(ref _completedCalls, _completedCalls + 1);
    }

    // On the pool it ends the process, or goes to the application's handler, and this thread lives on.
    private static void RethrowOnPool(Exception error)
    {
        try
        {
            ThreadPool.UnsafeQueueUserWorkItem(static thrown => thrown.Throw(), ExceptionDispatchInfo.Capture(error), preferLocal: false);
        }
        catch (OutOfMemoryException)
        {
            Environment.FailFast("An exception was unhandled, and there is no memory to raise it on the thread pool.", error);
        }
    }

    private void ResetAsThePoolDoes()
    {
        SynchronizationContext.SetSynchronizationContext(null);
        ExecutionContext.Restore(_cleanContext);
        if (!ReferenceEquals(_thread.Name, name)) _thread.Name = name;
        if (!_thread.IsBackground) _thread.IsBackground = true;
        if (_thread.Priority != ThreadPriority.Normal) _thread.Priority = ThreadPriority.Normal;
    }
}
