using System.Net;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.Engine.Models.Loops;

/// <summary>
/// What the connections of epoll and io_uring share: a bare descriptor, and a slot in one <see cref="Loops.Loop"/>.
/// Only the thread that is running that loop drives the connection.
/// </summary>
internal abstract class LoopConnection(Listener listener, int socket) : Connection(listener)
{
    private const int NoSlot = -1;

    public sealed override int DescriptorForLease => Socket;

    public PollingThreads? Threads => Loop.Threads;

    protected abstract Loop Loop { get; }

    protected int Socket { get; } = socket;

    protected int Slot { get; private set; } = NoSlot;

    /// <summary>The first run starts the connection, so one that another loop accepted needs no other hand-over.</summary>
    public void Run()
    {
        if (Slot == NoSlot)
        {
            Slot = Loop.Connections.Add(this);
            Start(Loop.Worker);

            // Also if the start has closed it, since the model may still have to release the socket.
            Continue();
        }
        else if (!IsSocketClosed)
        {
            Continue();
        }
    }

    public sealed override PeerState ReadPeerState() => SocketCalls.ReadPeerState(Socket);

    public sealed override bool HasUnreadInput() => LinuxSocket.HasUnreadInput(Socket);

    public sealed override Delivery? ReadDelivery() => Delivery.From(TcpInfo.Read(Socket));

    /// <summary>Calls <see cref="Connection.Advance"/>, with whatever the model must do around it.</summary>
    protected abstract void Continue();

    /// <summary>Receives once, without waiting. Returns what <see cref="LinuxSocket.Receive"/> does.</summary>
    protected int ReceiveNow(Worker worker, Span<byte> buffer)
    {
        int result = LinuxSocket.Receive(Socket, buffer);
        if (result > 0) Receive(worker, buffer[..result]);
        else if (result == 0) ReceiveEnd();
        else if (result != Errno.WouldBlock) Abort(worker, CloseReason.ConnectionLost);
        return result;
    }

    /// <summary>False if the model must close the descriptor itself, since the application never asked for its socket.</summary>
    protected bool TryCloseAsApplicationSocket()
    {
        ApplicationSocket? shared = TakeBackSocket();
        shared?.CloseOnPool();
        return shared is not null;
    }

    /// <summary>Gives the slot up, once the kernel will name it no more.</summary>
    protected void LeaveLoop()
    {
        Loop.Connections.Remove(Slot);
        Loop.Load.AddConnections(-1);
    }

    public sealed override bool TryShutdownSend()
    {
        LinuxSocket.ShutdownSend(Socket);
        return true;
    }

    protected sealed override void Enqueue() => Loop.Enqueue(this)?.Wake();

    protected sealed override IWakeable? EnqueueWithoutWake() => Loop.Enqueue(this);

    protected sealed override void ArmDeadline(long due) => Loop.Deadlines.Set(this, due);

    protected sealed override IPEndPoint? FindRemoteEndPoint() => LinuxSocket.RemoteEndPoint(Socket);
}
