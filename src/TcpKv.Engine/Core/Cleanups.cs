namespace TcpKv.Engine.Core;

/// <summary>Counts the closed connections whose handlers are still being disposed, so that a stop can wait for them.</summary>
internal sealed class Cleanups(TimeProvider time)
{
    private readonly Lock _gate = new();
    private int _running;
    private TaskCompletionSource? _idle;

    public TimeProvider Time => time;

    /// <summary>Runs the work of a connection that has closed, and so no longer runs. A test runs it on its own thread.</summary>
    public Action<IThreadPoolWorkItem> Queue { get; init; } = work => ThreadPool.UnsafeQueueUserWorkItem(work, preferLocal: false);

    public void Begin()
    {
        lock (_gate) _running++;
    }

    public void End()
    {
        lock (_gate)
        {
            if (--_running == 0) _idle?.TrySetResult();
        }
    }

    public Task WhenIdle()
    {
        lock (_gate) return _running == 0 ? Task.CompletedTask : (_idle = new(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
    }
}
