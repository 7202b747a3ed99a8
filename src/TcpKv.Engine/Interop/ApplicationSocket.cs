using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;
using System.Runtime.CompilerServices;

namespace TcpKv.Engine.Interop;

/// <summary>
/// A connection's socket as an application under Kestrel gets it. It is the connection's own descriptor, in the one
/// <see cref="SafeSocketHandle"/> that owns it, so a late call fails and can't reach another connection. Disposing it only asks
/// for the close, which the connection carries out.
/// </summary>
internal sealed class ApplicationSocket : Socket
{
    private Action? _onDisposed;

    /// <param name="handle">It stays open until <see cref="AllowClose"/>, whatever the application does to it.</param>
    /// <param name="blocks">Whether its synchronous calls wait.</param>
    /// <param name="peer">The client's address.</param>
    /// <param name="onDisposed">Is called if the application disposes it.</param>
    public ApplicationSocket(SafeSocketHandle handle, bool blocks, EndPoint? peer, Action onDisposed) : base(handle)
    {
        Blocking = blocks;
        _onDisposed = onDisposed;
        if (RemoteEndPoint is null) RememberPeer(peer);

        // This comes last, since nobody would release it after a failure, and the close waits for that.
        bool isAdded = false;
        handle.DangerousAddRef(ref isAdded);
    }

    /// <summary>What Kestrel's sockets give once the connection is over.</summary>
    public static Socket Closed()
    {
        var socket = new Socket(SocketType.Stream, ProtocolType.Tcp);
        socket.Dispose();
        return socket;
    }

    /// <summary>The engine has finished with the descriptor, so it may now be closed.</summary>
    public void AllowClose()
    {
        _onDisposed = null;
        SafeHandle.DangerousRelease();
    }

    /// <summary>A linger time, or a call of the application's that is under way, makes the close wait. So no loop may do it.</summary>
    public void CloseOnPool() => ThreadPool.UnsafeQueueUserWorkItem(static socket => socket.CloseNow(), this, preferLocal: false);

    [SuppressMessage("Usage", "CA2215", Justification = "CloseNow calls it, once the connection has let go.")]
    protected override void Dispose(bool disposing)
    {
        if (disposing) Interlocked.Exchange(ref _onDisposed, null)?.Invoke();
    }

    private void CloseNow() => base.Dispose(disposing: true);

    // The kernel forgets the peer at a reset, and a socket that was accepted remembers it.
    private void RememberPeer(EndPoint? peer)
    {
        try
        {
            CachedPeer(this) = peer;
        }
        catch (MissingFieldException)
        {
            // On a runtime without the field, this socket has no RemoteEndPoint. The connection still has its own.
        }
    }

    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "_remoteEndPoint")]
    private static extern ref EndPoint? CachedPeer(Socket socket);
}
