using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops;

namespace TcpKv.Engine.Models.MultiLoop;

/// <summary>
/// Edge-triggered, so pausing and resuming cost no system call. Events are only hints, and the socket calls have the
/// last word: a stale event for a reused slot does no harm.
/// </summary>
internal sealed class EpollConnection(EpollLoop loop, Listener listener, int socket) : LoopConnection(listener, socket)
{
    private const EpollEvents Broken = EpollEvents.Error | EpollEvents.HangUp;

    // A short read usually means that the socket is drained. With a FIN or urgent data queued it doesn't, and no later event comes.
    private const EpollEvents HidesBehindShortRead = Broken | EpollEvents.PeerHangUp | EpollEvents.Urgent;

    // A request often arrives with the connection, and one that is then answered and closed never needs epoll.
    private bool _mayHaveInput = true;
    private bool _readsUntilEmpty;
    private bool _isWatched;
    private bool _isSendBlocked;
    private bool _hasSendFailed;

    protected override Loop Loop => loop;

    public void OnEvents(EpollEvents events)
    {
        _mayHaveInput |= (events & (EpollEvents.In | HidesBehindShortRead)) != 0;
        _readsUntilEmpty |= (events & HidesBehindShortRead) != 0;
        if (_isSendBlocked && (events & (EpollEvents.Out | Broken)) != 0) EndBlockedSend();
        Continue();
    }

    protected override void Continue()
    {
        Worker worker = loop.Worker;
        if (_mayHaveInput && WantsInput) ReceiveOnce(worker);
        Advance(worker);
        if (_hasSendFailed) Abort(worker, CloseReason.ConnectionLost);
        if (State == ConnectionState.Closed) return;

        if (_mayHaveInput && WantsInput) Schedule();
        if (!_isWatched) Watch(worker);
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        int result = LinuxSocket.Send(Socket, bytes, isLast);
        sent = Math.Max(result, 0);
        if (sent == bytes.Count) return true;

        _isSendBlocked = true;
        _hasSendFailed = result < 0 && result != Errno.WouldBlock;
        return false;
    }

    protected override void CloseSocket(bool reset)
    {
        if (reset) LinuxSocket.ResetOnClose(Socket);
        if (!TryCloseAsApplicationSocket()) Libc.Close(Socket);
        if (_isSendBlocked) EndBlockedSend();
        LeaveLoop();
    }

    private void ReceiveOnce(Worker worker)
    {
        int size = Math.Min(loop.ReceiveBuffer.Length, ReceiveLimit);
        int result = ReceiveNow(worker, loop.ReceiveBuffer.AsSpan(0, size));
        _mayHaveInput = result == size || (result > 0 && _readsUntilEmpty);
    }

    private void EndBlockedSend()
    {
        _isSendBlocked = false;
        SendCompleted(loop.Worker, 0);
    }

    // Asking for Out from the start is free: the kernel signals it only after a send has found the buffer full.
    private void Watch(Worker worker)
    {
        _isWatched = true;
        const EpollEvents Interest = EpollEvents.In | EpollEvents.Out | HidesBehindShortRead | EpollEvents.EdgeTriggered;
        if (loop.Epoll.Add(Socket, Interest, Slot) < 0) Abort(worker, CloseReason.OutOfResources);
    }
}
