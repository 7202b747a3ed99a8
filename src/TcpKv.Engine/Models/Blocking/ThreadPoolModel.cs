using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>
/// The textbook pool: each client is a work item that blocks its thread until the client leaves.
/// Once all the threads are taken, further clients wait in the listen queue.
/// </summary>
internal sealed class ThreadPoolModel(ServerContext server) : BlockingModel(server)
{
    public const int ThreadsPerPort = 32;

    private static readonly Lock PoolSettings = new();

    public override void Dispose()
    {
        base.Dispose();
        AddPoolThreads(-ThreadsPerPort * Sockets.Count);
    }

    protected override void StartAccepting(ListenSocket port)
    {
        // Without threads of their own, blocked clients would also starve timers, the admin port and the shutdown.
        AddPoolThreads(ThreadsPerPort);
        base.StartAccepting(port);
    }

    protected override void Accept(ListenSocket port)
    {
        var freeThreads = new SemaphoreSlim(ThreadsPerPort);
        while (port.IsAccepting)
        {
            freeThreads.Wait();
            if (port.AcceptAndAdmit() is { } socket)
                ThreadPool.UnsafeQueueUserWorkItem(Serve, new BlockingConnection(this, port.Listener, socket), preferLocal: false);
            else
                freeThreads.Release();
        }

        void Serve(BlockingConnection connection)
        {
            connection.Serve();
            freeThreads.Release();
        }
    }

    private static void AddPoolThreads(int change)
    {
        lock (PoolSettings)
        {
            ThreadPool.GetMinThreads(out int workers, out int completionPorts);
            ThreadPool.SetMinThreads(workers + change, completionPorts);
        }
    }
}
