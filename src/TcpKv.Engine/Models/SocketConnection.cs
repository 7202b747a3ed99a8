using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models;

/// <summary>A connection on a <see cref="System.Net.Sockets.Socket"/>. A socket that was reset makes none of these methods throw.</summary>
internal abstract class SocketConnection(Listener listener, Socket socket) : Connection(listener)
{
    public sealed override int DescriptorForLease => (int)Socket.SafeHandle.DangerousGetHandle();

    protected Socket Socket { get; } = socket;

    protected sealed override Socket ModelSocket => Socket;

    /// <summary>Whether a receive is under way.</summary>
    protected virtual bool IsReceiving => false;

    public sealed override PeerState ReadPeerState()
    {
        if (Socket.SafeHandle.IsClosed) return PeerState.Reset;
        if (OperatingSystem.IsLinux()) return SocketCalls.ReadPeerState(DescriptorForLease);

        // A receive will bring the news itself, and might take the byte that the peek was to find.
        if (IsReceiving || !Socket.HasUnreadInput()) return PeerState.Open;

        int count = Socket.Receive(stackalloc byte[1], SocketFlags.Peek, out SocketError error);
        return error switch
        {
            SocketError.Success => count == 0 ? PeerState.Finished : PeerState.Open,
            SocketError.WouldBlock => PeerState.Open,
            _ => PeerState.Reset,
        };
    }

    public override bool HasUnreadInput() => Socket.HasUnreadInput();

    public sealed override Delivery? ReadDelivery() => Delivery.From(Socket.ReadTcpInfo());

    public override bool TryShutdownSend()
    {
        try
        {
            Socket.Shutdown(SocketShutdown.Send);
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            // The next receive reports the loss.
        }
        return true;
    }

    protected override void CloseSocket(bool reset)
    {
        ApplicationSocket? shared = TakeBackSocket();
        DisposeSocket(reset);
        shared?.CloseOnPool();
    }

    protected virtual void DisposeSocket(bool reset)
    {
        // Disposing under a pending receive resets the connection, unless FIN was sent first.
        if (!reset && IsReceiving) TryShutdownSend();
        if (reset) Socket.Close(timeout: 0);
        else Socket.Dispose();
    }

    protected sealed override IPEndPoint? FindRemoteEndPoint()
    {
        try
        {
            return Socket.RemoteEndPoint as IPEndPoint;
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            return null;
        }
    }
}
