using System.Collections.Concurrent;
using Microsoft.Extensions.Logging;

namespace TcpKv.Engine.Core;

/// <summary>
/// The way out to the host's log sinks and listeners, which may throw or stall, as on a full disk. While the server runs they
/// are called on a thread of their own, in order. Before and after, the caller calls them. What they throw is dropped,
/// since the log is where it would have been reported. Any thread may call it.
/// </summary>
internal sealed class TelemetryQueue : IDisposable
{
    // A few megabytes. Whatever a client can cause is throttled, so only debug events and traces come near it.
    public const int Capacity = 10_000;

    private static readonly TimeSpan FlushTimeout = TimeSpan.FromSeconds(2);

    private readonly BlockingCollection<(Action Call, ExecutionContext? Context)> _calls = new(Capacity);
    private volatile Thread? _thread;
    private long _dropped;

    /// <summary>Calls the host's code here and now.</summary>
    public static void Guard(Action call)
    {
        try
        {
            call();
        }
        catch (Exception)
        {
            // There is nowhere to report it.
        }
    }

    /// <summary>A logger that never throws, and that never waits for a sink while the server runs.</summary>
    public ILogger Wrap(ILogger logger) => new QueuedLogger(logger, this);

    /// <param name="reportDropped">Is told how many calls found the queue full, once it has room again.</param>
    public void Start(Action<long> reportDropped)
    {
        var thread = new Thread(() => Run(reportDropped)) { Name = "TcpKv log", IsBackground = true };
        thread.UnsafeStart();
        _thread = thread;
    }

    /// <summary>The call gets the caller's ambient state, and so its log scopes and its activity.</summary>
    public void Post(Action call)
    {
        if (_thread is null) Guard(call);
        else if (!_calls.TryAdd((call, ExecutionContext.Capture()))) Interlocked.Increment(ref _dropped);
    }

    /// <summary>Waits a moment for what is queued.</summary>
    public void Dispose()
    {
        if (Interlocked.Exchange(ref _thread, null) is not { } thread) return;

        _calls.CompleteAdding();
        thread.Join(FlushTimeout);
    }

    private void Run(Action<long> reportDropped)
    {
        while (!_calls.IsCompleted)
        {
            try
            {
                if (!_calls.TryTake(out (Action Call, ExecutionContext? Context) next, Timeout.Infinite)) return;
                if (_calls.Count == 0 && Interlocked.Exchange(ref _dropped, 0) is > 0 and var dropped) reportDropped(dropped);

                if (next.Context is null) next.Call();
                else ExecutionContext.Run(next.Context, static call => ((Action)call!)(), next.Call);
            }
            catch (Exception)
            {
                // A sink has failed, or memory has run out. The next call may fare better.
            }
        }
    }

    private sealed class QueuedLogger(ILogger host, TelemetryQueue queue) : ILogger
    {
        public bool IsEnabled(LogLevel logLevel)
        {
            try
            {
                return host.IsEnabled(logLevel);
            }
            catch (Exception)
            {
                // One sink has failed, and another may still want the event.
                return true;
            }
        }

        public void Log<TState>(LogLevel logLevel, EventId eventId, TState state, Exception? exception, Func<TState, Exception?, string> formatter)
        {
            try
            {
                Post(logLevel, eventId, state, exception, formatter);
            }
            catch (Exception error) when (error is OutOfMemoryException or InvalidOperationException)
            {
                // There is no memory for the event, or the server stopped as it was being queued.
            }
        }

        public IDisposable? BeginScope<TState>(TState state) where TState : notnull => null;

        // A method of its own, so that its closure too is allocated inside the caller's try.
        private void Post<TState>(LogLevel logLevel, EventId eventId, TState state, Exception? exception, Func<TState, Exception?, string> formatter) =>
            queue.Post(() => host.Log(logLevel, eventId, state, exception, formatter));
    }
}
