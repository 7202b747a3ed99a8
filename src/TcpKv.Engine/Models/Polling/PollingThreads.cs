using System.Collections.Concurrent;
using System.Diagnostics;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Polling;

/// <summary>
/// A fixed set of threads that wait on one epoll. One that gets an event runs the application itself if another is still free
/// to wait, and the last one gives the work to the thread pool. So code that blocks or computes delays nobody.
/// </summary>
/// <remarks>
/// Under heavy load, waking a thread for each event would cost what the pool does. So while calls complete quickly, one thread
/// waits on a timer in place of the epoll, and the others take events in batches. Only then may a call begin while other work
/// is waiting: at the first tick that finds too little progress, the thread on the timer passes that work on.
/// </remarks>
internal sealed class PollingThreads : IThreadPoolWorkItem
{
    private const int BatchEvents = 64;
    private const int TickMs = 2;
    private const int CallsPerMsOfHeavyLoad = 10;
    private const int CallsBetweenRateChecks = 16;
    private const long StuckMs = 1000;

    private readonly Epoll _epoll;
    private readonly IEventSource _source;
    private readonly PollingThread[] _threads;

    // A socket has at most a read and a write in these queues, so they are bounded by the number of sockets.
    private readonly ConcurrentQueue<Call> _ready = new();
    private readonly ConcurrentQueue<Call> _forPool = new();

    private int _inApplication;
    private int _liveThreads;
    private long _pooledCalls;
    private long _reportedStuckAtMs;
    private volatile bool _isBatching;
    private volatile bool _isStopping;

    /// <param name="epoll">What the threads wait on.</param>
    /// <param name="source">What handles its events.</param>
    /// <param name="applicationThreads">How many threads may run the application at once. There is one thread more.</param>
    /// <param name="name">The name of each thread.</param>
    public PollingThreads(Epoll epoll, IEventSource source, int applicationThreads, string name)
    {
        (_epoll, _source, ApplicationThreads) = (epoll, source, applicationThreads);
        _threads = [.. Enumerable.Range(0, applicationThreads + 1).Select(_ => new PollingThread(this, name))];
    }

    public int ApplicationThreads { get; }

    /// <summary>Called once when calls have held every thread that may run the application for a second. It must not block or throw.</summary>
    public Action? OnStuck { get; init; }

    /// <summary>Called by the last thread to end.</summary>
    public Action? OnEnded { get; init; }

    public bool IsBatching => _isBatching;

    /// <summary>How many threads are running the application now.</summary>
    public int BusyThreads => Volatile.Read(ref _inApplication);

    /// <summary>Whether work is waiting for these threads. Outside a batch it never does for long, since it goes to the pool.</summary>
    public bool HasBacklog => !_ready.IsEmpty || (_isBatching && BusyThreads == ApplicationThreads);

    public long CompletedCalls
    {
        get
        {
            long calls = 0;
            foreach (PollingThread thread in _threads) calls += thread.CompletedCalls;
            return calls;
        }
    }

    public long PooledCalls => Volatile.Read(ref _pooledCalls);

    public long CpuTicks => _threads.Sum(thread => thread.CpuTicks);

    public void Start()
    {
        _liveThreads = _threads.Length;
        foreach (PollingThread thread in _threads) thread.Start(Run);
    }

    /// <summary>Ends each thread once its call has returned. The source calls it, during <see cref="IEventSource.Handle"/>.</summary>
    public void Stop() => _isStopping = true;

    /// <summary>The source calls it, during <see cref="IEventSource.Handle"/>.</summary>
    public void Add(Call call) => _ready.Enqueue(call);

    void IThreadPoolWorkItem.Execute()
    {
        if (_forPool.TryDequeue(out Call call)) call.Callback(call.State);
    }

    // An exception in a type's initializer arrives wrapped in another.
    private static bool IsOutOfMemory(Exception error) => error.GetBaseException() is OutOfMemoryException;

    private void Run(PollingThread thread)
    {
        var events = new EpollEvent[BatchEvents];
        while (!_isStopping) RunOnce(thread, events);

        // Each thread that ends wakes the next.
        while (!TryReleaseHeldWork(isBatchOver: true)) Libc.Sleep(TickMs);
        _source.Wake();
        if (Interlocked.Decrement(ref _liveThreads) == 0) OnEnded?.Invoke();
    }

    private void RunOnce(PollingThread thread, Span<EpollEvent> events)
    {
        long completedBefore = thread.CompletedCalls;
        int count = _epoll.Wait(events[..(_isBatching ? BatchEvents : 1)], _source.HasWork ? 0 : Timeout.Infinite);
        while (!TryServe(thread, events[..count])) Libc.Sleep(TickMs);

        bool isCheckDue = thread.CompletedCalls / CallsBetweenRateChecks != completedBefore / CallsBetweenRateChecks;
        if (!isCheckDue || !IsLoadHeavy(thread) || _source.HasWork || Interlocked.Exchange(ref _isBatching, true)) return;

        WaitOnTimer(thread);
        Interlocked.Exchange(ref _isBatching, false);
        while (!TryReleaseHeldWork(isBatchOver: true)) Libc.Sleep(TickMs);
    }

    /// <summary>False if memory ran out. An event comes only once, and handling it twice does no harm, so the caller tries again.</summary>
    private bool TryServe(PollingThread thread, ReadOnlySpan<EpollEvent> events)
    {
        try
        {
            _source.Handle(events);

            // Outside a batch, whatever is ready after this thread's call is the work of the thread that added it.
            bool goesOn = true;
            while (goesOn && !_ready.IsEmpty) goesOn = TryRunReadyCall(thread) && _isBatching;
            return true;
        }
        catch (Exception error) when (IsOutOfMemory(error))
        {
            return false;
        }
    }

    private bool TryRunReadyCall(PollingThread thread)
    {
        if (!TryEnterApplication())
        {
            GiveCallsToPool();
            ReportIfStuck(thread);
            return false;
        }

        (bool hasCall, Call call) = (false, default);
        try
        {
            hasCall = _ready.TryDequeue(out call);

            // No work is missed: the flag is read after the work was queued, and the timer's thread looks for work after it clears the flag.
            if (!_isBatching) PassWorkOn();
        }
        finally
        {
            if (hasCall) thread.Run(call);
            Interlocked.Decrement(ref _inApplication);
        }
        thread.RunDeferred();
        return true;
    }

    private bool TryEnterApplication()
    {
        for (int count = Volatile.Read(ref _inApplication); count < ApplicationThreads; count = Volatile.Read(ref _inApplication))
        {
            if (Interlocked.CompareExchange(ref _inApplication, count + 1, count) == count) return true;
        }
        return false;
    }

    /// <summary>Whether the set has completed calls at the rate of a heavy load since this thread last asked.</summary>
    private bool IsLoadHeavy(PollingThread thread)
    {
        (long then, long callsThen) = thread.LastRateCheck;
        (long now, long callsNow) = thread.LastRateCheck = (Stopwatch.GetTimestamp(), CompletedCalls);
        return callsNow - callsThen >= CallsPerMsOfHeavyLoad * Stopwatch.GetElapsedTime(then, now).TotalMilliseconds && callsNow > callsThen;
    }

    private void WaitOnTimer(PollingThread thread)
    {
        do
        {
            Libc.Sleep(TickMs);
        }
        while (TryReleaseHeldWork(isBatchOver: false) && IsLoadHeavy(thread) && !_isStopping);
    }

    /// <summary>Does the work that a call which blocks would hold up. Returns false if memory ran out.</summary>
    private bool TryReleaseHeldWork(bool isBatchOver)
    {
        try
        {
            if (isBatchOver) PassWorkOn();
            foreach (PollingThread thread in _threads) thread.RunDeferred();
            return true;
        }
        catch (Exception error) when (IsOutOfMemory(error))
        {
            return false;
        }
    }

    private void PassWorkOn()
    {
        GiveCallsToPool();
        if (_source.HasWork) _source.Wake();
    }

    private void GiveCallsToPool()
    {
        while (_ready.TryDequeue(out Call call)) GiveToPool(call);
    }

    /// <summary>
    /// Returns only once the pool has the call, since nothing else holds it any more. This object is queued once for each call, as
    /// any call may block. Either queue may need memory to grow, and a work item too many does no harm.
    /// </summary>
    private void GiveToPool(Call call)
    {
        Interlocked.Increment(ref _pooledCalls);
        for (bool isStored = false, isRetry = false; ; isRetry = true)
        {
            try
            {
                if (isRetry) Libc.Sleep(TickMs);
                if (!isStored) _forPool.Enqueue(call);
                isStored = true;
                ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);
                return;
            }
            catch (Exception)
            {
                // Only a lack of memory fails these calls, and the calls that are running will free some. Nothing is outside
                // the try, not even a filter, since any code may need memory the first time that it runs.
            }
        }
    }

    private void ReportIfStuck(PollingThread last)
    {
        long latestStartMs = 0;
        foreach (PollingThread thread in _threads)
        {
            if (thread != last) latestStartMs = Math.Max(latestStartMs, thread.CallStartedAtMs);
        }
        if (Environment.TickCount64 - latestStartMs >= StuckMs && Interlocked.Exchange(ref _reportedStuckAtMs, latestStartMs) != latestStartMs)
            OnStuck?.Invoke();
    }
}
