using TcpKv.Engine.Core;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>The base of the models that use blocking calls. Each port has a thread that accepts.</summary>
internal abstract class BlockingModel(ServerContext server) : GuardedModel(server)
{
    // Reserved address space, of which a connection touches a few pages. Handlers run on it, so it isn't tiny.
    private const int StackBytes = 1024 * 1024;

    private int _threads;

    /// <summary>Writers get some room beyond the limit, so that the connections already in keep working at it.</summary>
    public bool TryStartWriter(Action write) => TryStartThread(write, "TcpKv writer", Server.Options.MaxThreads * 5L / 4 + 16);

    protected bool TryStartThread(Action run, string name, long maxThreads)
    {
        try
        {
            if (Interlocked.Increment(ref _threads) <= maxThreads)
            {
                new Thread(RunCounted, StackBytes) { Name = name, IsBackground = true }.UnsafeStart(run);
                return true;
            }
        }
        catch (OutOfMemoryException)
        {
            // This is how the runtime reports that the system has no thread, or no descriptor, to give.
        }
        Interlocked.Decrement(ref _threads);
        return false;
    }

    protected override void StartAccepting()
    {
        foreach (Listener listener in Listeners)
            new Thread(() => Accept(listener)) { Name = "TcpKv accept", IsBackground = true }.UnsafeStart();
    }

    /// <summary>Accepts, and has each connection served, for as long as the server runs.</summary>
    protected abstract void Accept(Listener listener);

    private void RunCounted(object? run)
    {
        ((Action)run!)();
        Interlocked.Decrement(ref _threads);
    }
}
