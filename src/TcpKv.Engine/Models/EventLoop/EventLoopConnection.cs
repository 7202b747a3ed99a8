using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.Engine.Models.EventLoop;

internal sealed class EventLoopConnection(EventLoopModel model, Listener listener, Socket socket) : GuardedConnection(model, listener, socket)
{
    // A receive that finds data finishes without a callback, so a fast peer could keep the thread for ever.
    private const int ReceivesPerRun = 16;

    private SocketOperations? _operations;
    private bool _isReceiving;
    private bool _isSending;
    private bool _hasSendFailed;

    protected override bool IsReceiving => _isReceiving;

    public void Begin()
    {
        lock (Gate)
        {
            // An application under Kestrel may be given the socket, and expects its own calls to block.
            if (!Server.Options.IsTransport) Socket.Blocking = false;
            _operations = model.Rent();
            _operations.Owner = this;
            Worker worker = Server.Workers.ForCurrentThread();
            Open(worker);
            Continue(worker);
        }
    }

    public void OnReceived()
    {
        lock (Gate)
        {
            Worker worker = Server.Workers.ForCurrentThread();
            FinishReceive(worker);
            Continue(worker);
        }
    }

    public void OnSent()
    {
        lock (Gate)
        {
            Worker worker = Server.Workers.ForCurrentThread();
            FinishSend(worker);
            Continue(worker);
        }
    }

    protected override void Continue(Worker worker)
    {
        for (int budget = ReceivesPerRun; ; budget--)
        {
            Advance(worker);
            if (_hasSendFailed) FinishSend(worker);
            if (_isReceiving || !WantsInput) break;
            if (budget == 0)
            {
                Schedule();
                break;
            }
            if (StartReceive(worker)) break;
            FinishReceive(worker);
        }

        // Only now has the runtime let go of the operations. Reused any sooner, they would give this connection's bytes to another.
        if (State == ConnectionState.Closed && !_isReceiving && !_isSending && _operations is not null)
        {
            model.Return(_operations);
            _operations = null;
        }
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        // Most replies fit the socket's buffer, and then the connection needs no operation for sending.
        // An error here comes again from the operation, which reports it.
        sent = Socket.Blocking ? 0 : Math.Max(0, Socket.Send(bytes.AsSpan(), SocketFlags.None, out _));
        if (sent == bytes.Count) return true;

        SocketAsyncEventArgs send = _operations!.Send;
        send.SetBuffer(bytes.AsMemory(sent));
        bool isPending = Socket.SendAsync(send);
        _hasSendFailed = !isPending && send.SocketError != SocketError.Success;
        _isSending = isPending || _hasSendFailed;
        if (_isSending) return false;

        sent += send.BytesTransferred;
        send.SetBuffer(default);
        return true;
    }

    /// <summary>Returns whether it is pending.</summary>
    private bool StartReceive(Worker worker)
    {
        SocketAsyncEventArgs receive = _operations!.Receive;
        byte[] buffer = _operations.Buffer.Take(Socket, ReceiveLimit, worker.Now);
        if (receive.Buffer != buffer) receive.SetBuffer(buffer, 0, buffer.Length);
        _isReceiving = true;
        return Socket.ReceiveAsync(receive);
    }

    private void FinishReceive(Worker worker)
    {
        SocketAsyncEventArgs receive = _operations!.Receive;
        _isReceiving = false;
        if (receive.SocketError != SocketError.Success) Abort(worker, CloseReason.ConnectionLost);
        else if (receive.BytesTransferred == 0) ReceiveEnd();
        else Receive(worker, receive.Buffer.AsSpan(0, receive.BytesTransferred));
        _operations.Buffer.Release(receive.BytesTransferred);
    }

    private void FinishSend(Worker worker)
    {
        SocketAsyncEventArgs send = _operations!.Send;
        _isSending = false;
        _hasSendFailed = false;
        send.SetBuffer(default);
        if (send.SocketError != SocketError.Success) Abort(worker, CloseReason.ConnectionLost);
        SendCompleted(worker, send.BytesTransferred);
    }
}
