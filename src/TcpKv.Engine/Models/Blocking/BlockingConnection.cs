using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.Engine.Models.Blocking;

/// <summary>
/// One thread receives, handles and sends, and holds the lock only while it handles. Output from a timer or from another
/// thread can't wait for that thread to leave <c>Receive</c>, so it goes to a writer thread, started on first need.
/// </summary>
internal sealed class BlockingConnection(BlockingModel model, Listener listener, Socket socket) : GuardedConnection(model, listener, socket)
{
    // Any socket's buffer takes this much without blocking.
    private const int SureToFitBytes = 4096;

    private static readonly TimeSpan WriterIdleTime = TimeSpan.FromSeconds(2);

    private ArraySegment<byte> _unsent;
    private long _bytesSent;
    private bool _isReceiving;
    private bool _hasWriter;
    private bool _isStreaming;
    private int _waitingThreads;

    protected override bool IsReceiving => _isReceiving;

    // A connection that is closing, or streaming a long reply, must go on reading, so its reader can't risk a full socket:
    // the peer may be writing everything before it reads anything.
    private bool CanReaderSend =>
        _unsent.Count > 0 && (State == ConnectionState.Open ? !_isStreaming : _bytesSent + _unsent.Count <= SureToFitBytes);

    /// <summary>Serves the connection on the calling thread, until it has closed.</summary>
    public void Serve()
    {
        Worker worker = Server.Workers.Add(Server.Budget.SharedPool, isShared: false);
        var buffer = new ReceiveBuffer();
        lock (Gate)
        {
            Open(worker);
            while (State != ConnectionState.Closed)
            {
                Advance(worker);
                if (CanReaderSend)
                {
                    SendUnlocked(worker);
                    Advance(worker);
                }
                CallOtherThreads(worker);

                if (WantsInput) ReceiveUnlocked(worker, buffer);
                else if (State != ConnectionState.Closed) Wait(worker, Timeout.InfiniteTimeSpan);
            }
        }
        buffer.Reset();
        Server.Workers.Retire(worker);
    }

    protected override void Continue(Worker worker)
    {
        Advance(worker);
        CallOtherThreads(worker);
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        _unsent = bytes;
        _isStreaming |= IsStreaming;
        sent = 0;
        return false;
    }

    protected override void Enqueue() => model.RunQueue.Enqueue(this);

    protected override void DisposeSocket(bool reset)
    {
        base.DisposeSocket(reset);
        if (_waitingThreads > 0) Monitor.PulseAll(Gate);
    }

    private void CallOtherThreads(Worker worker)
    {
        if (_unsent.Count > 0 && !_hasWriter && State != ConnectionState.Closed)
        {
            _hasWriter = model.TryStartHelper(Write, "TcpKv writer");
            if (!_hasWriter) Abort(worker, CloseReason.OutOfResources);
        }
        if (_unsent.Count > 0 && State == ConnectionState.Closed)
        {
            _unsent = default;
            SendCompleted(worker, 0);
        }
        if (_waitingThreads > 0 && (_unsent.Count > 0 || (WantsInput && !_isReceiving))) Monitor.PulseAll(Gate);
    }

    private void Write()
    {
        Worker worker = Server.Workers.Add(Server.Budget.SharedPool, isShared: false);
        lock (Gate)
        {
            while (State != ConnectionState.Closed)
            {
                if (_unsent.Count > 0)
                {
                    SendUnlocked(worker);
                    Continue(worker);
                }
                else if (!Wait(worker, WriterIdleTime) && _unsent.Count == 0)
                {
                    break;
                }
            }
            _hasWriter = false;
            _isStreaming = false;
        }
        Server.Workers.Retire(worker);
    }

    private bool Wait(Worker worker, TimeSpan timeout)
    {
        _waitingThreads++;
        bool wasCalled = Monitor.Wait(Gate, timeout);
        _waitingThreads--;
        worker.Now = Server.ReadClock();
        return wasCalled;
    }

    private void SendUnlocked(Worker worker)
    {
        ArraySegment<byte> bytes = _unsent;
        _unsent = default;
        _bytesSent += bytes.Count;
        int sent = TransferUnlocked(worker, bytes, isSend: true);
        SendCompleted(worker, Math.Max(sent, 0));
    }

    private void ReceiveUnlocked(Worker worker, ReceiveBuffer buffer)
    {
        byte[] bytes = buffer.Take(Socket, ReceiveLimit, worker.Now);
        _isReceiving = true;
        int received = TransferUnlocked(worker, bytes, isSend: false);
        _isReceiving = false;
        if (received > 0) Receive(worker, bytes.AsSpan(0, received));
        else if (received == 0) ReceiveEnd();
        buffer.Release(received);
    }

    /// <summary>Makes one blocking call without the lock. If it fails, this aborts the connection and returns -1.</summary>
    private int TransferUnlocked(Worker worker, Span<byte> bytes, bool isSend)
    {
        int count = 0;
        SocketError error;
        Monitor.Exit(Gate);
        try
        {
            count = isSend ? Socket.Send(bytes, SocketFlags.None, out error) : Socket.Receive(bytes, SocketFlags.None, out error);
        }
        catch (ObjectDisposedException)
        {
            error = SocketError.OperationAborted;
        }
        finally
        {
            Monitor.Enter(Gate);
        }

        worker.Now = Server.ReadClock();
        if (error == SocketError.Success) return count;

        Abort(worker, CloseReason.ConnectionLost);
        return -1;
    }
}
