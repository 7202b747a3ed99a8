using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops;

namespace TcpKv.Engine.Models.IoUring;

/// <summary>At most one receive and one send are in the ring. The descriptor and the slot outlive the last completion of both.</summary>
internal sealed class RingConnection(RingLoop loop, Listener listener, int socket) : LoopConnection(listener, socket)
{
    private ReceiveState _receive;
    private SendState _send;
    private int _sendLength;
    private bool _awaitsConfirmation;
    private bool _isPeerBehind;
    private bool _isReleased;

    // A multishot receive has no back-pressure, so a peer that streams gets one receive at a time.
    // So does a short-lived connection, which then has nothing to cancel when it closes.
    private bool _receivesSingly = listener.Options.ShortLived;

    // A short-lived connection's receive, send and close each wait for the last, so in the ring each would cost a round.
    // Plain calls do all three in the round that accepted it.
    private bool _mayHaveFirstRequest = listener.Options.ShortLived;

    private enum ReceiveState : byte
    {
        Idle,
        Single,

        /// <summary>A single one that takes only what the memory budget allows.</summary>
        Small,
        Multishot,
        Cancelling,
        Starved,
    }

    private enum SendState : byte
    {
        Idle,

        /// <summary>Posts no completion unless it falls short.</summary>
        Quiet,
        AwaitingCompletion,
    }

    protected override Loop Loop => loop;

    private ulong ReceiveToken => new RingToken(RingOperation.Receive, Slot).Bits;

    private ulong SendToken => new RingToken(RingOperation.Send, Slot).Bits;

    public void OnReceived(Completion completion)
    {
        int result = completion.Result;
        if (!completion.HasMore) _receive = ReceiveState.Idle;
        if (result > 0)
        {
            int bufferBytes = loop.Buffers.BufferBytes;
            _receivesSingly = result >= (_receivesSingly ? bufferBytes / 16 : bufferBytes / 2);
            Receive(loop.Worker, loop.Buffers.Read(completion.BufferId, result));
        }
        else if (result == 0)
        {
            ReceiveEnd();
        }
        else if (result == Errno.NoBuffers)
        {
            _receive = ReceiveState.Starved;
            loop.AwaitBuffer(this);
        }
        else if (result is not (Errno.Canceled or Errno.WouldBlock))
        {
            Abort(loop.Worker, CloseReason.ConnectionLost);
        }

        if (completion.HasBuffer) loop.Buffers.GiveBack(completion.BufferId);
        Continue();
    }

    public void EndStarvation()
    {
        _receive = ReceiveState.Idle;
        _receivesSingly = true;
        Continue();
    }

    public void ExpectSendCompletion() => _send = SendState.AwaitingCompletion;

    public void ConfirmQuietSend()
    {
        _awaitsConfirmation = false;
        if (_send != SendState.Quiet) return;

        _send = SendState.Idle;
        bool wasWaiting = IsWaitingOnSend;
        SendCompleted(loop.Worker, _sendLength);
        if (wasWaiting) Continue();
    }

    public void OnSent(int result)
    {
        _send = SendState.Idle;
        _isPeerBehind = result < _sendLength;
        if (result < 0 && result != Errno.WouldBlock) Abort(loop.Worker, CloseReason.ConnectionLost);
        SendCompleted(loop.Worker, Math.Max(result, 0));
        Continue();
    }

    protected override void Continue()
    {
        if (_mayHaveFirstRequest) ReceiveFirstRequest();
        Advance(loop.Worker);
        if (_send == SendState.Quiet && IsWaitingOnSend) loop.MustNotBlock = true;

        MatchReceive();
        if (IsSocketClosed) ReleaseOnceIdle();
    }

    public override bool Send(ArraySegment<byte> bytes, bool isLast, out int sent)
    {
        // An error here comes again from the ring, which reports it.
        sent = isLast && Listener.Options.ShortLived ? Math.Max(LinuxSocket.Send(Socket, bytes, isLast), 0) : 0;
        if (sent == bytes.Count) return true;

        _send = _isPeerBehind ? SendState.AwaitingCompletion : SendState.Quiet;
        _sendLength = bytes.Count - sent;
        loop.Ring.Send(Socket, bytes[sent..], isQuiet: !_isPeerBehind, isLast, SendToken);
        if (_send == SendState.Quiet && !_awaitsConfirmation)
        {
            _awaitsConfirmation = true;
            loop.AwaitConfirmation(this);
        }
        return false;
    }

    protected override void CloseSocket(bool reset)
    {
        if (reset) LinuxSocket.ResetOnClose(Socket);
        if (_receive is ReceiveState.Single or ReceiveState.Small or ReceiveState.Multishot) CancelReceive();
        if (_send == SendState.AwaitingCompletion) loop.Ring.Cancel(SendToken);
    }

    /// <summary>Starts or cancels the receive, to match what the core now wants.</summary>
    private void MatchReceive()
    {
        bool mustBeSmall = ReceiveLimit != int.MaxValue;
        switch (_receive)
        {
            case ReceiveState.Multishot when mustBeSmall || _receivesSingly || !WantsInput:
            case ReceiveState.Single when mustBeSmall:
                CancelReceive();
                break;
            case ReceiveState.Idle when WantsInput && mustBeSmall:
                _receive = ReceiveState.Small;
                loop.Ring.ReceiveAtMost(Socket, ReceiveLimit, ReceiveToken);
                break;
            case ReceiveState.Idle when WantsInput:
                int multishotBytes = _receivesSingly ? 0 : loop.Sizes.MultishotBytes;
                _receive = multishotBytes > 0 ? ReceiveState.Multishot : ReceiveState.Single;
                loop.Ring.Receive(Socket, multishotBytes, ReceiveToken);
                break;
        }
    }

    private void ReceiveFirstRequest()
    {
        _mayHaveFirstRequest = false;
        if (WantsInput) ReceiveNow(loop.Worker, loop.FirstRequestBuffer.AsSpan(0, Math.Min(loop.FirstRequestBuffer.Length, ReceiveLimit)));
    }

    private void CancelReceive()
    {
        _receive = ReceiveState.Cancelling;
        loop.Ring.Cancel(ReceiveToken);
    }

    // An operation keeps its socket open whatever happens to the descriptor, and its completion still names this slot.
    private void ReleaseOnceIdle()
    {
        if (_isReleased || _receive != ReceiveState.Idle || _send != SendState.Idle) return;

        _isReleased = true;
        LeaveLoop();
        if (TryCloseAsApplicationSocket()) return;

        if (Listener.Options.ShortLived) Libc.Close(Socket);
        else loop.Ring.Close(Socket);
    }
}
