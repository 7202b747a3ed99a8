using System.Collections.Concurrent;
using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.Engine.Models.EventLoop;

/// <summary><see cref="SocketAsyncEventArgs"/> on the runtime's own event loop.</summary>
internal sealed class EventLoopModel(ServerContext server) : GuardedModel(WithRuntimeConfigured(server))
{
    // About a megabyte. More would only keep the memory of a past peak.
    private const int MaxPooled = 1024;

    private readonly ConcurrentQueue<SocketOperations> _pool = new();

    public SocketOperations Rent() => _pool.TryDequeue(out SocketOperations? operations) ? operations : new SocketOperations();

    /// <summary>Neither operation may be in flight.</summary>
    public void Return(SocketOperations operations)
    {
        operations.Owner = null;
        operations.Buffer.Reset();
        if (Server.Options.SocketPooling && _pool.Count < MaxPooled) _pool.Enqueue(operations);
        else operations.Dispose();
    }

    public override void Dispose()
    {
        base.Dispose();
        while (_pool.TryDequeue(out SocketOperations? operations)) operations.Dispose();
    }

    protected override void StartAccepting(ListenSocket port)
    {
        if (port.IsInherited) new Thread(() => AcceptInherited(port)) { Name = "TcpKv accept", IsBackground = true }.UnsafeStart();
        else new AcceptOperation(this, port).Begin();
    }

    // An accept that the runtime has pending could still take a client after the drain had counted the last one.
    private void AcceptInherited(ListenSocket port)
    {
        while (port.IsAccepting)
        {
            if (port.AcceptAndAdmit() is { } socket)
                ThreadPool.UnsafeQueueUserWorkItem(connection => connection.Begin(), new EventLoopConnection(this, port.Listener, socket), preferLocal: false);
        }
    }

    private static ServerContext WithRuntimeConfigured(ServerContext server)
    {
        RuntimeSockets.Configure(server.Options.InlineCompletions, server.Options.Loops);
        return server;
    }
}
