using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models;

/// <summary>What the models on <see cref="Socket"/> all do to one. A socket that was reset makes none of these throw.</summary>
internal static class SocketCalls
{
    // Nothing can interrupt a wait on a socket that mustn't be shut down, so the wait is short.
    private static readonly TimeSpan InheritedSocketWait = TimeSpan.FromMilliseconds(100);

    /// <summary>Whether an error from accept is about that one connection, so that the next can be tried at once.</summary>
    public static bool IsPeersFault(this SocketError error) => error is SocketError.ConnectionReset or SocketError.ConnectionAborted;

    /// <summary>Takes a slot for a socket that was just accepted, or closes it.</summary>
    public static bool TryAdmit(this Socket socket, ServerContext server)
    {
        if (server.Admission.TryAdmit()) return true;

        socket.Dispose();
        return false;
    }

    /// <summary>Null if there was none to take; then it has paused, if the system is short of something.</summary>
    public static Socket? AcceptAndAdmit(this ListenSocket port)
    {
        try
        {
            if (port.IsInherited) return AcceptInherited(port);

            Socket socket = port.Socket.Accept();
            return socket.TryAdmit(port.Listener.Server) ? socket : null;
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            if (!port.IsAccepting || (error is SocketException failure && (failure.SocketErrorCode.IsPeersFault() || failure.SocketErrorCode == SocketError.WouldBlock)))
                return null;

            port.Listener.Server.Log.AcceptFailed(error.Message);
            Thread.Sleep(Model.AcceptPause);
            return null;
        }
        catch (ArgumentException) when (OperatingSystem.IsMacOS())
        {
            // There, a connection to an IPv6 port that was reset before its accept has no address, and the runtime throws.
            return null;
        }
    }

    public static void ShutdownSend(this Socket socket)
    {
        try
        {
            socket.Shutdown(SocketShutdown.Send);
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            // The next receive reports the loss.
        }
    }

    public static void Close(this Socket socket, bool reset, bool isReceiving)
    {
        // Disposing under a pending receive resets the connection, unless FIN was sent first.
        if (!reset && isReceiving) socket.ShutdownSend();
        if (reset) socket.Close(timeout: 0);
        else socket.Dispose();
    }

    public static IPEndPoint? FindRemoteEndPoint(this Socket socket)
    {
        try
        {
            return socket.RemoteEndPoint as IPEndPoint;
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            return null;
        }
    }

    public static TcpInfo? ReadTcpInfo(this Socket socket) =>
        socket.SafeHandle.IsClosed ? null : TcpInfo.Read((int)socket.SafeHandle.DangerousGetHandle());

    public static bool HasUnreadInput(this Socket socket)
    {
        try
        {
            return socket.Poll(0, SelectMode.SelectRead);
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            return false;
        }
    }

    /// <param name="socket">The connection's socket.</param>
    /// <param name="isReceiving">Whether a receive is under way. That will bring the news itself, and might take what a peek had found.</param>
    public static PeerState ReadPeerState(this Socket socket, bool isReceiving)
    {
        if (socket.SafeHandle.IsClosed) return PeerState.Reset;
        if (OperatingSystem.IsLinux()) return ReadPeerState((int)socket.SafeHandle.DangerousGetHandle());
        if (isReceiving || !socket.HasUnreadInput()) return PeerState.Open;

        int count = socket.Receive(stackalloc byte[1], SocketFlags.Peek, out SocketError error);
        return error switch
        {
            SocketError.Success => count == 0 ? PeerState.Finished : PeerState.Open,
            SocketError.WouldBlock => PeerState.Open,
            _ => PeerState.Reset,
        };
    }

    private static Socket? AcceptInherited(ListenSocket port)
    {
        if (!port.Socket.Poll(InheritedSocketWait, SelectMode.SelectRead)) return null;

        lock (port.AcceptGate)
        {
            if (!port.IsAccepting) return null;

            Socket socket = port.Socket.Accept();
            socket.Blocking = true;
            return socket.TryAdmit(port.Listener.Server) ? socket : null;
        }
    }

    /// <summary>For a Linux socket whose own sending side is still open.</summary>
    public static PeerState ReadPeerState(int socket) => LinuxSocket.Poll(socket) switch
    {
        var events when (events & EpollEvents.Error) != 0 => PeerState.Reset,
        var events when (events & EpollEvents.HangUp) != 0 => PeerState.Closed,
        var events when (events & EpollEvents.PeerHangUp) != 0 => PeerState.Finished,
        _ => PeerState.Open,
    };
}
