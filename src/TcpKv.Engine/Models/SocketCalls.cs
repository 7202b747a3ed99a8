using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models;

/// <summary>The calls that several models use to accept sockets and to ask about them. A socket that was reset makes none of these throw.</summary>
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
