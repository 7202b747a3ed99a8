using System.Net.Sockets;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>
/// Polls the runtime's own sockets, so that a call to a database or another service resumes on the thread that saw its reply.
/// There is one for the process, and its threads never end: sockets outlive a host, and a process may have many hosts.
/// </summary>
internal sealed class OutboundPolling
{
    // A call may never return, as when Main awaits a query and then calls Run. Two such calls still leave one thread.
    private const int FewestApplicationThreads = 3;

    private static readonly TimeSpan SelfTestTimeout = TimeSpan.FromSeconds(10);
    private static readonly Lazy<OutboundPolling> OfProcess = new(() => new OutboundPolling(RuntimeSocketEngines.OfThisRuntime));

    private readonly Lock _gate = new();
    private readonly RuntimeSocketEngines? _engines;
    private readonly Poller[] _pollers = [];
    private int _hosts;

    public OutboundPolling(Func<RuntimeSocketEngines> findEngines)
    {
        try
        {
            if (Environment.GetEnvironmentVariable("DOTNET_SYSTEM_NET_SOCKETS_INLINE_COMPLETIONS") == "1")
                throw new NotSupportedException("the runtime's own inline completions are on");

            RuntimeSocketEngines engines = findEngines();
            int threadsOfEach = Math.Max(FewestApplicationThreads, Environment.ProcessorCount / engines.Count);
            _pollers = [.. Enumerable.Range(0, engines.Count).Select(_ => new Poller(engines, threadsOfEach, () => Stuck?.Invoke()))];
            SelfTest(engines);
            _engines = engines;
        }
        catch (Exception error)
        {
            // Private members can fail in any way, and the application works without them.
            WhyNot = error is NotSupportedException ? error.Message : $"its self-test failed: {error.Message}";
        }
    }

    /// <summary>Calls have held every thread that may run the application for a second. A handler must not block or throw.</summary>
    public event Action? Stuck;

    /// <summary>The first use starts the threads.</summary>
    public static OutboundPolling Shared => OfProcess.Value;

    /// <summary>Why this process can't have it, or null if it can.</summary>
    public string? WhyNot { get; }

    public int ApplicationThreads => _pollers.Sum(poller => poller.Threads.ApplicationThreads);

    public int BusyThreads => _pollers.Sum(poller => poller.Threads.BusyThreads);

    public long CompletedCalls => _pollers.Sum(poller => poller.Threads.CompletedCalls);

    public long PooledCalls => _pollers.Sum(poller => poller.Threads.PooledCalls);

    private Epoll[] Epolls => [.. _pollers.Select(poller => poller.Epoll)];

    /// <summary>New sockets are polled while any host has asked for it.</summary>
    /// <param name="change">1 for a host that asks, and -1 for one whose final settings turn out to forbid it.</param>
    public void CountHost(int change)
    {
        lock (_gate)
        {
            _hosts += change;
            if (_hosts > 0) _engines?.Redirect(Epolls);
            else _engines?.Restore();
        }
    }

    private void SelfTest(RuntimeSocketEngines engines)
    {
        (int first, int second) = LinuxSocket.CreatePair();
        using var receiver = new Socket(new SafeSocketHandle(first, ownsHandle: true));
        using var sender = new Socket(new SafeSocketHandle(second, ownsHandle: true));
        using var receive = new SocketAsyncEventArgs();
        var wasPolled = new TaskCompletionSource<bool>();
        receive.SetBuffer(new byte[1]);

        // A new socket's first event says that it can send. The thread that has that one may pass the receive to the pool.
        receive.Completed += (_, _) => wasPolled.SetResult(PollingThread.Current is not null || PooledCalls > 0);

        // The receive registers its socket at once, so the application's sockets are left alone while the test runs.
        try
        {
            engines.Redirect(Epolls);
            receiver.ReceiveAsync(receive);
        }
        finally
        {
            engines.Restore();
        }
        sender.Send([1]);
        if (!wasPolled.Task.Wait(SelfTestTimeout) || !wasPolled.Task.Result || receive.BytesTransferred != 1)
            throw new InvalidOperationException("a receive was not completed by the polling threads");
    }

    private sealed class Poller : IEventSource
    {
        private readonly RuntimeSocketEngines _engines;

        public Poller(RuntimeSocketEngines engines, int applicationThreads, Action onStuck)
        {
            _engines = engines;
            Threads = new PollingThreads(Epoll, this, applicationThreads, "TcpKv outbound") { OnStuck = onStuck };
            Threads.Start();
        }

        public Epoll Epoll { get; } = new();

        public PollingThreads Threads { get; }

        public bool HasWork => false;

        public void Handle(ReadOnlySpan<EpollEvent> events)
        {
            foreach (EpollEvent happened in events)
            {
                if (_engines.Handle(happened, out object? context) is { } completion) Threads.Add(new Call(completion, context));
            }
        }

        // It never has work without an event, and never stops.
        public void Wake()
        {
        }
    }
}
