using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Loops;

/// <summary>A listening socket, as one loop sees it.</summary>
internal sealed record Port(ListenSocket Socket, int Descriptor)
{
    public Listener Listener => Socket.Listener;

    /// <summary>What a ring watches in place of a Unix socket or an inherited one.</summary>
    public Epoll? AcceptPoller { get; set; }

    public AcceptState State { get; set; }

    /// <summary>Whether its descriptor may have been closed, and its index is free.</summary>
    public bool IsReleased { get; set; }
}

internal enum AcceptState
{
    Idle,

    /// <summary>The kernel will tell of one connection.</summary>
    Single,

    /// <summary>The kernel will tell of every connection, until it is told to stop.</summary>
    Continuous,
    Cancelling,
}
