using System.Net.Sockets;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models.BusyPoll;

internal sealed class BusyPollConnection(Listener listener, Socket socket) : SocketConnection(listener, socket)
{
    private bool _isSendBlocked;
    private bool _hasSendFailed;

    public void Poll(Worker worker, byte[] buffer)
    {
        if (WantsInput)
        {
            int received = Socket.Receive(buffer.AsSpan(0, Math.Min(buffer.Length, ReceiveLimit)), SocketFlags.None, out SocketError error);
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
        sent = Math.Max(0, Socket.Send(bytes, SocketFlags.None, out SocketError error));
        _hasSendFailed = error is not (SocketError.Success or SocketError.WouldBlock);
        _isSendBlocked = sent < bytes.Count;
        return !_isSendBlocked;
    }

    // Nothing needs scheduling, since the next pass comes at once.
    protected override void Enqueue() { }

    protected override void ArmDeadline(long due) { }
}
