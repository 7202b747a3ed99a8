using System.Runtime.CompilerServices;
using TcpKv.Engine.Async;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// A handler that can <c>await</c>. A connection's calls run one after another: each begins when the task of the one
/// before has ended, and input waits meanwhile. An exception closes this connection alone.
/// </summary>
/// <remarks>
/// After an <c>await</c> the code goes on in the connection's synchronization context, so it never runs on two threads at once.
/// <c>Task.Run</c> and <c>ConfigureAwait(false)</c> leave that context, and the <see cref="Session"/> still works from there.
/// Don't block. <c>Task.Wait</c> and <c>Result</c> do finish, since the handler's continuations run while it waits, but they
/// hold up every connection that shares the thread.
/// </remarks>
public abstract class AsyncFrameHandler : FrameHandler
{
    private FrameReader _reader;
    private FrameCopy _frame;
    private Session _session = null!;
    private ValueTaskAwaiter _call;
    private CallState _state;
    private Action? _noteCallEnded;
    private TaskCompletionSource? _lastCallEnded;
    private bool _isDrainDue;
    private bool _isFinishDue;

    /// <summary>Sets how frames are found and made, until <see cref="Session.Framing"/> is set.</summary>
    protected AsyncFrameHandler(Framing framing) => _reader = new FrameReader(framing);

    private enum CallState : byte
    {
        None,
        Waiting,

        /// <summary>Its task has ended, and the result is still to be collected.</summary>
        Ended,
    }

    internal sealed override bool EndsLater => true;

    internal sealed override bool WaitsForInput => _session.Operation is { WaitsForPeer: true };

    internal sealed override string BlockingAdvice => "await the slow work, or give it to Task.Run";

    /// <inheritdoc/>
    public sealed override void OnConnect(ref Outbox outbox)
    {
        _session = new Session(outbox, _reader.Framing);
        StopCallers.SetCurrent(outbox.Core);
        using (_session.Context.Enter()) TrackCall(OnConnectAsync(_session), outbox);
    }

    /// <inheritdoc/>
    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        if (_session.Operation is { } operation) return operation.Receive(input, outbox);

        // Reading stops only now that more has come: until then the engine can see the peer leave.
        if (_state != CallState.None)
        {
            if (_session.DrainHold == DrainHold.Held) _session.DrainHold = DrainHold.HeldWithLateInput;
            outbox.PauseInput();
            return 0;
        }

        if (!TryRead(input, outbox, out FrameMatch frame)) return _reader.Reject(frame, input, outbox);

        int used = 0;
        using SessionContext.Scope scope = _session.Context.Enter();
        do
        {
            TrackCall(OnFrameAsync(_frame.Fill(frame, input[used..], outbox), _session), outbox);
            used += (int)frame.FrameBytes;
            if (used == input.Length) break;

            // A call that only yielded can end now, so that pipelined replies share a send.
            if (_state != CallState.None) ContinueCall(outbox);
            if (_state != CallState.None || _session.Operation is not null || !outbox.Core.CanTakeFrames) break;
        }
        while (TryRead(input[used..], outbox, out frame));

        if (_state == CallState.None) _frame.Release(outbox);
        else _frame.Keep(outbox);
        return used;
    }

    /// <inheritdoc/>
    public sealed override void OnTimer(ref Outbox outbox)
    {
        _session.IsTimerDue = true;
        using (_session.Context.Enter()) BeginDueCalls(outbox);
    }

    /// <inheritdoc/>
    public sealed override void OnDrain(ref Outbox outbox)
    {
        _isDrainDue = true;
        using (_session.Context.Enter()) BeginDueCalls(outbox);
    }

    /// <inheritdoc/>
    public sealed override void OnFinish(ref Outbox outbox)
    {
        _isFinishDue = true;
        _session.EndInput();
        using (_session.Context.Enter()) BeginDueCalls(outbox);
    }

    /// <inheritdoc/>
    public sealed override void OnWritable(ref Outbox outbox) => _session.ContinueWriting();

    /// <summary>Goes on with a call that waited. To hear from another thread, await a task or a channel.</summary>
    public sealed override void OnWake(ref Outbox outbox)
    {
        using SessionContext.Scope scope = _session.Context.Enter();
        _session.Operation?.Wake();
        ContinueCall(outbox);
        if (_state != CallState.None) return;

        _frame.Release(outbox);
        outbox.ResumeInput();
        if (outbox.IsWritable) BeginDueCalls(outbox);
    }

    /// <inheritdoc/>
    public sealed override void OnClose(CloseInfo info) => _session.End();

    /// <summary>Called first. No frame is handled until its task has ended.</summary>
    protected virtual ValueTask OnConnectAsync(Session session) => default;

    /// <summary>Handles one whole frame.</summary>
    /// <param name="frame">Its payload, which is valid until the returned task has ended. Copy what must last longer.</param>
    /// <param name="session">The connection.</param>
    protected abstract ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session);

    /// <summary>The time given to <see cref="Session.SetTimer"/> has passed.</summary>
    protected virtual ValueTask OnTimerAsync(Session session) => default;

    /// <summary>
    /// The server has begun to stop: called once, after any call that is running. Write the protocol's goodbye here, and set
    /// <see cref="Session.IsInConversation"/> if the peer must answer it.
    /// </summary>
    protected virtual ValueTask OnDrainAsync(Session session) => default;

    /// <summary>No more frames will come, and an orderly close follows: the last chance to write.</summary>
    protected virtual ValueTask OnFinishAsync(Session session) => default;

    /// <summary>
    /// Called last, exactly once, however the connection ended. It waits up to 10 seconds for a call that is still
    /// running, and has as long itself before the handler and its services are disposed.
    /// </summary>
    protected virtual ValueTask OnCloseAsync(CloseReason reason, Session session) => default;

    private static void Collect(ValueTaskAwaiter call)
    {
        try
        {
            call.GetResult();
        }
        catch (InputEndedException)
        {
            // The connection is closing already, for a reason of its own.
        }
    }

    private bool TryRead(ReadOnlySpan<byte> input, in Outbox outbox, out FrameMatch frame)
    {
        // An operation has taken the bytes that the reader had searched.
        if (_session.ClearEndedOperation() || _reader.Framing != _session.Framing) _reader = new FrameReader(_session.Framing);
        return _reader.TryRead(input, outbox, out frame);
    }

    internal sealed override bool TryHoldDrain()
    {
        if (_state == CallState.None) return false;

        if (_session.DrainHold == DrainHold.None) _session.DrainHold = DrainHold.Held;
        return true;
    }

    internal sealed override Task EndAsync(Cleanup cleanup)
    {
        Task ended;
        using (_session.Context.Enter()) ended = EndInContextAsync(cleanup);
        _session.Context.ContinueAfterClose(cleanup);
        return ended;
    }

    private void BeginDueCalls(in Outbox outbox)
    {
        if (_state == CallState.None && _isDrainDue)
        {
            _isDrainDue = false;
            TrackCall(OnDrainAsync(_session), outbox);
            if (_state == CallState.None) ReleaseDrain(outbox);
        }
        if (_state == CallState.None && _session.IsTimerDue)
        {
            _session.IsTimerDue = false;
            TrackCall(OnTimerAsync(_session), outbox);
        }
        if (_state == CallState.None && _isFinishDue)
        {
            _isFinishDue = false;
            TrackCall(OnFinishAsync(_session), outbox);
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private void TrackCall(ValueTask call, in Outbox outbox)
    {
        ValueTaskAwaiter awaiter = call.GetAwaiter();
        if (awaiter.IsCompleted)
        {
            _session.RunQueued();
            Collect(awaiter);
            return;
        }

        _call = awaiter;
        _state = CallState.Waiting;
        outbox.OwesReplies = true;
        awaiter.UnsafeOnCompleted(_noteCallEnded ??= NoteCallEnded);
    }

    private void NoteCallEnded()
    {
        // The awaiter was asked to come back in the context, but a task source of the user's own needn't obey.
        if (!_session.Context.IsCurrent)
        {
            _session.Context.Post(static handler => ((AsyncFrameHandler)handler!).NoteCallEnded(), this);
            return;
        }

        _state = CallState.Ended;
        _lastCallEnded?.SetResult();
    }

    private void ContinueCall(in Outbox outbox)
    {
        _session.Context.RunPosted();
        _session.RunQueued();
        if (_state != CallState.Ended) return;

        outbox.OwesReplies = false;

        // The input stays open for OnDrainAsync too, which may begin a conversation.
        if (!_isDrainDue) ReleaseDrain(outbox);
        CollectResult();
    }

    private void ReleaseDrain(in Outbox outbox)
    {
        if (_session.DrainHold != DrainHold.None) outbox.ReleaseDrain(dropsInput: _session.DrainHold == DrainHold.HeldWithLateInput);
        _session.DrainHold = DrainHold.None;
    }

    private void CollectResult()
    {
        ValueTaskAwaiter call = _call;
        _call = default;
        _state = CallState.None;
        Collect(call);
    }

    private async Task EndInContextAsync(Cleanup cleanup)
    {
        if (_state != CallState.None) await cleanup.WaitAsync(FinishLastCallAsync());
        await cleanup.WaitAsync(AnnounceCloseAsync());
        await cleanup.DisposeHandlerAsync();
    }

    private async Task FinishLastCallAsync()
    {
        if (_state == CallState.Waiting) await (_lastCallEnded = new TaskCompletionSource()).Task;
        _frame = default;
        CollectResult();
    }

    private async Task AnnounceCloseAsync() => await OnCloseAsync(_session.CloseReason!.Value, _session);
}
