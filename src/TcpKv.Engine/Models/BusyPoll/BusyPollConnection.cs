using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.BusyPoll;

internal sealed class BusyPollConnection(Listener listener, Socket socket) : Connection(listener), ISocketProbe
{
    private bool _isSendBlocked;
    private bool _hasSendFailed;

    public override ISocketProbe Probe => this;

    public override int DescriptorForLease => (int)socket.SafeHandle.DangerousGetHandle();

    protected override Socket ModelSocket => socket;

    public PeerState ReadPeerState() => socket.ReadPeerState(isReceiving: false);

    public bool HasUnreadInput() => socket.HasUnreadInput();

    public Delivery? ReadDelivery() => Delivery.From(socket.ReadTcpInfo());

    public void Poll(Worker worker, byte[] buffer)
    {
        if (WantsInput)
        {
            int received = socket.Receive(buffer.AsSpan(0, Math.Min(buffer.Length, ReceiveLimit)), SocketFlags.None, out SocketError error);
            if (error == SocketError.Success && received > 0) Receive(worker, buffer.AsSpan(0, received));
            else if (error == SocketError.Success) ReceiveEnd();
            else if (error != SocketError.WouldBlock) Abort(worker, CloseReason.ConnectionLost);
        }

        // A blocked send counts as in flight during Advance, which is when its time-out is checked.
        Advance(worker);
        if (_hasSendFailed) Abort(worker, CloseReason.ConnectionLost);
        if (!_isSendBlocked) return;

        _isSendBlocked = false;
        SendCompleted(worker, 0);
        Advance(worker);
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        sent = Math.Max(0, socket.Send(bytes, SocketFlags.None, out SocketError error));
        _hasSendFailed = error is not (SocketError.Success or SocketError.WouldBlock);
        _isSendBlocked = sent < bytes.Count;
        return !_isSendBlocked;
    }

    public override bool TryShutdownSend()
    {
        socket.ShutdownSend();
        return true;
    }

    protected override void CloseSocket(bool reset)
    {
        ApplicationSocket? shared = TakeBackSocket();
        socket.Close(reset, isReceiving: false);
        shared?.CloseOnPool();
    }

    // Nothing needs scheduling, since the next pass comes at once.
    protected override void Enqueue() { }

    protected override void ArmDeadline(long due) { }

    protected override IPEndPoint? FindRemoteEndPoint() => socket.FindRemoteEndPoint();
}
