namespace TcpKv.Engine;

/// <summary>Why a connection closed.</summary>
public enum CloseReason
{
    /// <summary>The peer ended its side of the stream.</summary>
    PeerClosed,

    /// <summary>The peer reset the connection or vanished.</summary>
    ConnectionLost,

    /// <summary>The handler, or a holder of its <see cref="ConnectionHandle"/>, asked for the close.</summary>
    HandlerClosed,

    /// <summary>The handler threw, or a task given to <see cref="Outbox.WriteWhenReady"/> failed.</summary>
    HandlerFailed,

    /// <summary>A frame was longer than <see cref="ListenerOptions.MaxFrameBytes"/>.</summary>
    FrameTooLarge,

    /// <summary><see cref="TcpServerOptions.IdleTimeoutSeconds"/> ran out.</summary>
    IdleTimeout,

    /// <summary><see cref="TcpServerOptions.FrameTimeoutSeconds"/> ran out.</summary>
    FrameTimeout,

    /// <summary><see cref="TcpServerOptions.SendTimeoutSeconds"/> ran out.</summary>
    SendTimeout,

    /// <summary>The peer fell more than <see cref="ListenerOptions.MaxPushBytes"/> behind.</summary>
    SlowReceiver,

    /// <summary>The server is stopping.</summary>
    Drain,

    /// <summary><see cref="TcpServerOptions.DrainTimeoutSeconds"/> ran out.</summary>
    DrainTimeout,

    /// <summary>The system refused a thread or memory that the connection needed.</summary>
    OutOfResources,

    /// <summary>It stalled on memory that others needed, or took more when there was none: see <see cref="TcpServerOptions.MaxBufferMb"/>.</summary>
    BufferLimit,

    /// <summary><see cref="TcpServerOptions.FinishTimeoutSeconds"/> ran out.</summary>
    FinishTimeout,

    /// <summary><see cref="TcpServerOptions.HandshakeTimeoutSeconds"/> ran out.</summary>
    HandshakeTimeout,

    /// <summary>The PROXY header or the TLS handshake was wrong.</summary>
    HandshakeFailed,

    /// <summary>The input broke the rules of the handler's framing.</summary>
    InvalidFrame,

    /// <summary>The client's address already had <see cref="TcpServerOptions.MaxConnectionsPerAddress"/>.</summary>
    AddressLimit,
}
