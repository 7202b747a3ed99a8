using System.Collections.Concurrent;

namespace TcpKv.Cli.Load;

/// <summary>Threads that outlive a slice of load, and serve one session after another. There are as many as ever ran at once.</summary>
/// <remarks>
/// With a new thread for each slice, the client sleeps more often during the first 40 ms. A server that is slower than the
/// client pays for waking it and a faster one doesn't, which skews short slices by several percent. The thread pool won't
/// do either: beyond one thread a core, it starts them late.
/// </remarks>
internal sealed class LoopThreads
{
    // The thread that finished last goes first, since its caches are warm.
    private readonly ConcurrentStack<BlockingCollection<Action>> _idle = new();

    public static LoopThreads Shared { get; } = new();

    public Task RunAsync(Action work)
    {
        BlockingCollection<Action> inbox = _idle.TryPop(out BlockingCollection<Action>? idle) ? idle : StartThread();
        var task = new Task(WorkAndReturn, TaskCreationOptions.RunContinuationsAsynchronously);
        inbox.Add(() => task.RunSynchronously(TaskScheduler.Default));
        return task;

        // The thread must count as idle before the task ends, or the next slice would start another thread.
        void WorkAndReturn()
        {
            try
            {
                work();
            }
            finally
            {
                _idle.Push(inbox);
            }
        }
    }

    private static BlockingCollection<Action> StartThread()
    {
        var inbox = new BlockingCollection<Action>();
        new Thread(Serve) { IsBackground = true, Name = "Load" }.Start();
        return inbox;

        void Serve()
        {
            while (true)
                inbox.Take()();
        }
    }
}
