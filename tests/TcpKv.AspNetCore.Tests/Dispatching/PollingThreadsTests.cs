using System.Collections.Concurrent;
using System.Runtime.ExceptionServices;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>What the polling threads do with calls that block in a batch, that throw, or that there is no memory to queue.</summary>
public sealed class PollingThreadsTests
{
    [LoopFact]
    public void Work_that_waits_behind_calls_which_block_in_a_batch_is_passed_on()
    {
        using var source = new ScriptedSource();

        // It isn't disposed, since a call that reached its wait only then would throw and end the process.
        var release = new ManualResetEventSlim();
        using var blocked = new CountdownEvent(5);
        var deferred = new SignalledWork();
        var places = new ConcurrentQueue<string>();

        // Each call makes the next one ready, which is a heavy load on any machine.
        source.Post(Load);

        // At most two of the five calls get a thread of ours, so the others can begin only on the pool.
        Assert.True(blocked.Wait(Wait.Limit));
        deferred.Task.Done();
        Wait.Until(() => !source.Threads.IsBatching, "the batch to end");
        Assert.True(places.Count(place => place == "pool") >= 3, "More calls ran on our threads than they allow.");
        release.Set();

        void Load()
        {
            if (PollingThread.Current?.TryDefer(deferred) != true)
            {
                source.Post(Load);
                return;
            }
            for (int count = 0; count < 4; count++) source.Post(Block);
            Block();
        }

        void Block()
        {
            places.Enqueue(ResumedCalls.Where);
            blocked.Signal();
            release.Wait();
        }
    }

    // More calls throw than there are threads, so a thread that ended would be missed.
    [LoopFact]
    public void An_unhandled_exception_reaches_the_applications_handler_and_costs_no_thread() => ChildProcess.Run(() =>
    {
        using var handled = new SemaphoreSlim(0);
        ExceptionHandling.SetUnhandledExceptionHandler(error => error is InvalidDataException && handled.Release() >= 0);
        using var calls = new ResumedCalls(new TestApp("Auto Auto 1"));
        foreach (bool isOutbound in (bool[])[false, true])
        {
            for (int count = 0; count < Environment.ProcessorCount + 5; count++)
            {
                Assert.Equal("ours", calls.Begin(isOutbound, () => throw new InvalidDataException()));
                Assert.True(handled.Wait(Wait.Limit));
            }
        }
    });

    [LoopFact]
    public void No_call_is_lost_if_memory_runs_out_on_its_way_to_the_pool() => ChildProcess.Run(() =>
    {
        const int Calls = 100_000;
        using var source = new ScriptedSource();
        using var held = new CountdownEvent(Environment.ProcessorCount);
        using var done = new CountdownEvent(Calls);
        bool isReleased = false;

        // The pool is held, so that the queues on the way to it must grow.
        Assert.True(ThreadPool.SetMaxThreads(held.InitialCount, 1));
        for (int count = 0; count < held.InitialCount; count++) ThreadPool.QueueUserWorkItem(_ => Hold());
        Assert.True(held.Wait(Wait.Limit));

        for (int count = 0; count < Calls; count++) source.Threads.Add(new Call(static done => ((CountdownEvent)done!).Signal(), done));
        var ballast = new List<byte[]>(1000);
        long deadlineMs = Environment.TickCount64 + (long)Wait.Limit.TotalMilliseconds;
        FillAllButAMegabyte(ballast);
        int collections = GC.CollectionCount(2);
        source.Wake();

        // An allocation fails only after a full collection. The test's threads yield, since any other wait may allocate.
        while (GC.CollectionCount(2) <= collections + 5 && Environment.TickCount64 < deadlineMs) Thread.Yield();
        ballast.Clear();
        Assert.True(Environment.TickCount64 < deadlineMs, "The memory never ran out.");
        Volatile.Write(ref isReleased, true);
        Assert.True(done.Wait(Wait.Limit), $"{done.CurrentCount} calls were lost.");

        void Hold()
        {
            Thread.Yield();
            held.Signal();
            while (!Volatile.Read(ref isReleased)) Thread.Yield();
        }
    }, "DOTNET_GCHeapHardLimit=0x2000000");

    /// <summary>What stays free is among the small objects, where the runtime needs it, and is of no use to a queue that must grow.</summary>
    private static void FillAllButAMegabyte(List<byte[]> ballast)
    {
        byte[]?[] small = [.. Enumerable.Range(0, 64).Select(_ => new byte[16 << 10])];
        try
        {
            while (true) ballast.Add(new byte[128 << 10]);
        }
        catch (OutOfMemoryException)
        {
            Array.Clear(small);
        }
    }

    private sealed class SignalledWork : TaskCompletionSource, IThreadPoolWorkItem
    {
        public void Execute() => TrySetResult();
    }

    private sealed class ScriptedSource : IEventSource, IDisposable
    {
        private readonly Epoll _epoll = new();
        private readonly int _event = Libc.CreateEvent();
        private readonly ConcurrentQueue<Action> _posted = new();
        private readonly TaskCompletionSource _ended = new();
        private volatile bool _isStopping;

        public ScriptedSource()
        {
            _epoll.Add(_event, EpollEvents.In | EpollEvents.EdgeTriggered, 0);
            Threads = new PollingThreads(_epoll, this, applicationThreads: 2, "Test") { OnEnded = _ended.SetResult };
            Threads.Start();
        }

        public PollingThreads Threads { get; }

        public bool HasWork => false;

        public void Post(Action call)
        {
            _posted.Enqueue(call);
            Wake();
        }

        public void Handle(ReadOnlySpan<EpollEvent> events)
        {
            while (_posted.TryDequeue(out Action? call)) Threads.Add(new Call(static call => ((Action)call!)(), call));
            if (_isStopping) Threads.Stop();
        }

        public void Wake() => Libc.Signal(_event);

        public void Dispose()
        {
            _isStopping = true;
            Wake();
            _ended.Task.Done();
            _epoll.Dispose();
            Libc.Close(_event);
        }
    }
}
