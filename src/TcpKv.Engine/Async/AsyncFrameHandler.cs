using System.Runtime.CompilerServices;
using TcpKv.Engine.Async;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>
/// A handler that can <c>await</c>. A connection's calls run one after another: each begins when the task of the one
/// before has ended, and input waits meanwhile. An exception closes this connection alone.
/// </summary>
/// <remarks>
/// After an <c>await</c> the code goes on in the connection's own turn, so it never runs on two threads at once, and
/// must not block: <c>Task.Wait</c> and <c>Result</c> can deadlock. <c>Task.Run</c> and <c>ConfigureAwait(false)</c>
/// leave the turn, and the <see cref="Session"/> still works from there.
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
    private bool _isFinishDue;

    /// <summary>Sets how frames are found and made.</summary>
    protected AsyncFrameHandler(Framing framing) => _reader = new FrameReader(framing);

    private enum CallState : byte
    {
        None,
        Waiting,

        /// <summary>Its task has ended, and the result is still to be collected.</summary>
        Ended,
    }

    internal sealed override bool EndsLater => true;

    internal sealed override string BlockingAdvice => "await the slow work, or give it to Task.Run";

    /// <inheritdoc/>
    public sealed override void OnConnect(ref Outbox outbox)
    {
        _session = new Session(outbox, _reader.Framing);
        using (_session.Turns.Enter()) Follow(OnConnectAsync(_session), outbox);
    }

    /// <inheritdoc/>
    public sealed override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox)
    {
        // Reading stops only now that more has come: until then the engine can see the peer leave.
        if (_state != CallState.None)
        {
            outbox.PauseInput();
            return 0;
        }

        int used = 0;
        using TurnContext.Scope turn = _session.Turns.Enter();
        while (_reader.TryRead(input[used..], outbox, out FrameMatch frame))
        {
            Follow(OnFrameAsync(_frame.Fill(frame, input[used..], outbox), _session), outbox);
            used += (int)frame.FrameBytes;
            if (used == input.Length) break;

            // A call that only yielded can end now, so that pipelined replies share a send.
            if (_state != CallState.None) ContinueCall(outbox);
            if (_state != CallState.None || !outbox.CanTakeFrames) break;
        }

        if (_state == CallState.None) _frame.Release(outbox);
        else _frame.Keep(outbox);
        return used;
    }

    /// <inheritdoc/>
    public sealed override void OnTimer(ref Outbox outbox)
    {
        _session.IsTimerDue = true;
        using (_session.Turns.Enter()) BeginDueCalls(outbox);
    }

    /// <inheritdoc/>
    public sealed override void OnFinish(ref Outbox outbox)
    {
        _isFinishDue = true;
        using (_session.Turns.Enter()) BeginDueCalls(outbox);
    }

    /// <inheritdoc/>
    public sealed override void OnWritable(ref Outbox outbox) => _session.ReleaseWriters();

    /// <summary>Goes on with a call that waited. To hear from another thread, await a task or a channel.</summary>
    public sealed override void OnWake(ref Outbox outbox) => Resume(ref outbox);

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

    /// <summary>No more frames will come, and an orderly close follows: the last chance to write.</summary>
    protected virtual ValueTask OnFinishAsync(Session session) => default;

    /// <summary>
    /// Called last, exactly once, however the connection ended. It waits up to 10 seconds for a call that is still
    /// running, and has as long itself before the handler and its services are disposed.
    /// </summary>
    protected virtual ValueTask OnCloseAsync(CloseReason reason, Session session) => default;

    private void Resume(ref Outbox outbox)
    {
        using TurnContext.Scope turn = _session.Turns.Enter();
        ContinueCall(outbox);
        if (_state != CallState.None) return;

        _frame.Release(outbox);
        outbox.ResumeInput();
        if (outbox.IsWritable) BeginDueCalls(outbox);
    }

    internal sealed override Task EndAsync(Cleanup cleanup)
    {
        Task ended;
        using (_session.Turns.Enter()) ended = EndInTurnsAsync(cleanup);
        _session.Turns.Outlive(cleanup);
        return ended;
    }

    private void BeginDueCalls(in Outbox outbox)
    {
        if (_state == CallState.None && _session.IsTimerDue)
        {
            _session.IsTimerDue = false;
            Follow(OnTimerAsync(_session), outbox);
        }
        if (_state == CallState.None && _isFinishDue)
        {
            _isFinishDue = false;
            Follow(OnFinishAsync(_session), outbox);
        }
    }

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    private void Follow(ValueTask call, in Outbox outbox)
    {
        ValueTaskAwaiter awaiter = call.GetAwaiter();
        if (awaiter.IsCompleted)
        {
            _session.CatchUp();
            awaiter.GetResult();
            return;
        }

        _call = awaiter;
        _state = CallState.Waiting;
        outbox.OwesReplies = true;
        awaiter.UnsafeOnCompleted(_noteCallEnded ??= NoteCallEnded);
    }

    private void NoteCallEnded()
    {
        // The awaiter was asked to come back in a turn, but a task source of the user's own needn't obey.
        if (!_session.Turns.IsCurrent)
        {
            _session.Turns.Post(static handler => ((AsyncFrameHandler)handler!).NoteCallEnded(), this);
            return;
        }

        _state = CallState.Ended;
        _lastCallEnded?.SetResult();
    }

    private void ContinueCall(in Outbox outbox)
    {
        _session.Turns.RunPosted();
        _session.CatchUp();
        if (_state != CallState.Ended) return;

        outbox.OwesReplies = false;
        CollectResult();
    }

    private void CollectResult()
    {
        ValueTaskAwaiter call = _call;
        _call = default;
        _state = CallState.None;
        call.GetResult();
    }

    private async Task EndInTurnsAsync(Cleanup cleanup)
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
