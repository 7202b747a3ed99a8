using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>The base of the models that use blocking calls. Each port has a thread that accepts.</summary>
internal abstract class BlockingModel : GuardedModel
{
    // Reserved address space, of which a connection touches a few pages. Handlers run on it, so it isn't tiny.
    private const int StackBytes = 1024 * 1024;

    private int _threads;

    protected BlockingModel(ServerContext server) : base(server) =>
        RunQueue = new RunQueue(server, run => TryStartHelper(run, "TcpKv runner"));

    public RunQueue RunQueue { get; }

    /// <summary>Helpers get some room beyond the limit, so that the connections already in keep working at it.</summary>
    public bool TryStartHelper(Action run, string name) => TryStartThread(run, name, Server.Options.MaxThreads * 5L / 4 + 16);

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

    protected override void StartAccepting(ListenSocket port) =>
        new Thread(() => Accept(port)) { Name = "TcpKv accept", IsBackground = true }.UnsafeStart();

    /// <summary>Accepts, and has each connection served, for as long as the listener is accepting.</summary>
    protected abstract void Accept(ListenSocket port);

    private void RunCounted(object? run)
    {
        ((Action)run!)();
        Interlocked.Decrement(ref _threads);
    }
}
