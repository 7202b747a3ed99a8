namespace TcpKv.Engine;

/// <summary>How the engine moves bytes. Handlers, limits and time-outs are the same on all of them.</summary>
public enum IoModel
{
    /// <summary>The fastest model that this system permits. The log says which, and why.</summary>
    Auto,

    /// <summary>A dedicated thread and blocking socket calls for each connection.</summary>
    ThreadPerConnection,

    /// <summary>Pooled <c>SocketAsyncEventArgs</c> on the runtime's own event loop.</summary>
    EventLoop,

    /// <summary>Loops of the engine's own, each a thread with an epoll instance. Linux on x64 and arm64.</summary>
    MultiLoop,

    /// <summary>Loops of the engine's own, each a thread with an io_uring. Linux 6.1 or later, where permitted.</summary>
    IoUring,

    /// <summary>Textbook model, there to be measured: one client at a time for each port.</summary>
    Sequential,

    /// <summary>Textbook model, there to be measured: a blocking work item per client, on a fixed number of pool threads.</summary>
    ThreadPool,

    /// <summary>Textbook model, there to be measured: one thread that spins over non-blocking sockets.</summary>
    BusyPoll,

    /// <summary>Kestrel's own sockets, as the yardstick. It needs the package TcpKv.AspNetCore.</summary>
    Kestrel,
}
