using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Loops.Calls;

/// <summary>The thread that sleeps until a loop's alarm rings, and then starts another to take that loop over.</summary>
internal sealed class LoopMonitor : IDisposable
{
    /// <summary>While this many calls have lost their loop and not yet ended, new ones go to the thread pool.</summary>
    public const int MaxExtraThreads = 64;

    private const int StopToken = -1;

    private readonly Epoll _epoll = new();
    private readonly int _stop = Libc.CreateEvent();
    private readonly Thread _thread;
    private volatile CallQueue[] _queues = [];
    private int _extraThreads;

    /// <exception cref="IOException">The system refused a descriptor.</exception>
    public LoopMonitor(Func<ICallRunner> createRunner)
    {
        CreateRunner = createRunner;
        Errno.ThrowIfFailed(_epoll.Add(_stop, EpollEvents.In, StopToken), "epoll_ctl");
        _thread = new Thread(Run) { Name = "TcpKv monitor", IsBackground = true };
        _thread.UnsafeStart();
    }

    /// <summary>Makes the runner for the calling thread.</summary>
    public Func<ICallRunner> CreateRunner { get; }

    public int ExtraThreads => Volatile.Read(ref _extraThreads);

    /// <summary>Loops start one after another, so no two call it at once.</summary>
    public void Watch(int alarm, CallQueue queue)
    {
        _queues = [.. _queues, queue];
        Errno.ThrowIfFailed(_epoll.Add(alarm, EpollEvents.In | EpollEvents.EdgeTriggered, _queues.Length - 1), "epoll_ctl");
    }

    /// <summary>Each success is matched by one <see cref="OnThreadEnded"/>, from whichever thread is left without the loop.</summary>
    public bool TryStartThread(CallQueue queue, long call)
    {
        Interlocked.Increment(ref _extraThreads);
        try
        {
            StartThread(queue, call);
            return true;
        }
        catch (OutOfMemoryException)
        {
            // The runtime says so too when the system allows no more threads.
            OnThreadEnded();
            return false;
        }
    }

    public void OnThreadEnded() => Interlocked.Decrement(ref _extraThreads);

    public void Dispose()
    {
        Libc.Signal(_stop);
        _thread.Join();
        _epoll.Dispose();
        Libc.Close(_stop);
    }

    // A method of its own, so that its closure too is allocated inside the caller's try.
    private static void StartThread(CallQueue queue, long call) =>
        new Thread(() => queue.TakeOver(call)) { Name = "TcpKv loop", IsBackground = true }.UnsafeStart();

    private void Run()
    {
        while (true)
        {
            int count = _epoll.Wait(Timeout.Infinite);
            for (int index = 0; index < count; index++)
            {
                int token = _epoll[index].Token;
                if (token == StopToken) return;

                try
                {
                    _queues[token].OnAlarm();
                }
                catch (OutOfMemoryException)
                {
                    // Even waiting for a lock allocates. That call keeps its loop until it ends.
                }
            }
        }
    }
}
