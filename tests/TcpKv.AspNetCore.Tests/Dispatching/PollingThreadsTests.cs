using System.Collections.Concurrent;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.AspNetCore.Tests.Dispatching;

/// <summary>Batching, under a load of calls that each make the next ready, which is heavy on any machine.</summary>
public sealed class PollingThreadsTests
{
    [LoopFact]
    public void Work_that_waits_behind_calls_which_block_in_a_batch_is_passed_on()
    {
        using var source = new ScriptedSource();
        using var release = new ManualResetEventSlim();
        using var blocked = new CountdownEvent(5);
        var deferred = new SignalledWork();
        source.Post(Load);

        // Two calls take both threads, and the three behind them can begin only on the pool.
        Assert.True(blocked.Wait(Wait.Limit));
        deferred.Task.Done();
        Wait.Until(() => !source.Threads.IsBatching, "the batch to end");
        Assert.InRange(source.Threads.PooledCalls, 3, long.MaxValue);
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
            blocked.Signal();
            release.Wait();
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
