using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;
using Microsoft.AspNetCore.Connections;
using TcpKv.Engine.Interop;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// The <see cref="Socket"/> that an application gets. It has a descriptor of its own, so nothing that is done with it, however
/// late, can reach another connection. Disposing it ends the connection, as on Kestrel's sockets.
/// </summary>
internal sealed class LentSocket : Socket
{
    private TransportHandler? _handler;

    public LentSocket(SafeSocketHandle handle, TransportHandler handler, EndPoint? peer) : base(handle)
    {
        _handler = handler;
        // The descriptor itself may not block, and this has the runtime wait in its place.
        Blocking = true;
        // The kernel forgets the peer at a reset, and a socket that was accepted remembers it.
        if (RemoteEndPoint is null) CachedPeer(this) = peer;
    }

    /// <summary>What Kestrel's sockets give once the connection is over.</summary>
    public static Socket Closed()
    {
        var socket = new Socket(SocketType.Stream, ProtocolType.Tcp);
        socket.Dispose();
        return socket;
    }

    /// <summary>The connection is over.</summary>
    public void Release()
    {
        _handler = null;
        Dispose();
    }

    protected override void Dispose(bool disposing)
    {
        TransportHandler? handler = disposing ? Interlocked.Exchange(ref _handler, null) : null;
        // The runtime resets a socket that is closed under a receive, unless it was shut down first. Then even an empty send fails.
        bool isShutDown = handler is not null && Libc.IsSupportedLinux && !SafeHandle.IsClosed && LinuxSocket.Send((int)Handle, [], isLast: false) < 0;
        base.Dispose(disposing);
        handler?.Abort(isShutDown ? null : new ConnectionAbortedException("The application closed the socket."));
    }

    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_remoteEndPoint")]
    private static extern ref EndPoint? CachedPeer(Socket socket);
}
