using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models;

/// <summary>What the models on <see cref="Socket"/> all do to one. A socket that was reset makes none of these throw.</summary>
internal static class SocketCalls
{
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
    public static Socket? AcceptAndAdmit(this Listener listener)
    {
        try
        {
            Socket socket = listener.Socket.Accept();
            return socket.TryAdmit(listener.Server) ? socket : null;
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            if (listener.Server.Phase != ServerPhase.Running || (error is SocketException failure && failure.SocketErrorCode.IsPeersFault()))
                return null;

            listener.Server.Log.AcceptFailed(error.Message);
            Thread.Sleep(Model.AcceptPause);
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
}
