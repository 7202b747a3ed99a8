using System.Buffers;
using System.Runtime.CompilerServices;

namespace TcpKv.Engine.Core;

// Output: the handler fills one buffer while the model sends the other, so no buffer moves under an operation.
internal abstract partial class Connection
{
    public const int MaxOutputBytes = 128 * 1024;

    private ByteQueue _filling;
    private ByteQueue _sending;
    private OrderedReplies? _replies;
    private int _directBytes;
    private bool _isSendInFlight;
    private bool _wantsWritable;

    public bool IsOutputFull => UnsentBytes + (_replies?.WaitingBytes ?? 0) >= MaxOutputBytes;

    /// <summary>Whether the end of the send in flight would let anything else happen.</summary>
    public bool IsWaitingOnSend => State != ConnectionState.Open || !_filling.IsEmpty || _wantsWritable || IsOutputFull;

    /// <summary>
    /// For a model with an output buffer of its own. The handler then writes straight into it whenever nothing is queued
    /// here, and <see cref="Send"/> must flush those bytes ahead of the ones that it is given.
    /// </summary>
    protected IBufferWriter<byte>? DirectOutput { get; init; }

    /// <summary>Whether the handler has more of a long reply to write.</summary>
    protected bool WantsWritable => _wantsWritable;

    private bool BuffersOutput => DirectOutput is not null;

    private int UnsentBytes => _filling.Length + _sending.Length + _directBytes;

    // Unlike IsOutputFull, this can't be held true by a pending reply that waits for a timer or a wake.
    private bool IsSocketBehind => UnsentBytes >= MaxOutputBytes;

    private bool HasPendingReplies => _replies is { Count: > 0 };

    private bool CanReleaseReply => _replies is { IsOldestReady: true } && !IsSocketBehind;

    // Not after a short send: the handler would add a turn's worth each time, until the outbox filled and reading stopped.
    private bool CanCallWritable => _wantsWritable && !_isHandlerDone && !_isSendInFlight && _sending.IsEmpty && !IsOutputFull;

    private bool WritesDirectly => BuffersOutput && !_isSendInFlight && _filling.IsEmpty && _sending.IsEmpty && !HasPendingReplies;

    private ref ByteQueue Tail => ref HasPendingReplies ? ref _replies!.Tail : ref _filling;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Span<byte> ReserveOutput(int minimumLength) =>
        WritesDirectly ? DirectOutput!.GetSpan(minimumLength) : Tail.Reserve(minimumLength, Pool);

    public void CommitOutput(int count)
    {
        if (WritesDirectly)
        {
            DirectOutput!.Advance(count);
            _directBytes += count;
        }
        else
        {
            Tail.Commit(count);
        }
    }

    public void WriteOutput(ReadOnlySpan<byte> bytes)
    {
        if (bytes.IsEmpty) return;

        bytes.CopyTo(ReserveOutput(bytes.Length));
        CommitOutput(bytes.Length);
    }

    public void WriteWhenReady(Task<byte[]> reply)
    {
        if (reply.IsCompletedSuccessfully) WriteOutput(reply.Result);
        else (_replies ??= new OrderedReplies(RequestTurn)).Add(reply);
    }

    public void RequestWritable() => _wantsWritable = true;

    /// <summary>Ends the send in flight, which took <paramref name="count"/> more bytes. What is left is sent again.</summary>
    public void SendCompleted(Worker worker, int count)
    {
        Enter(worker);
        _isSendInFlight = false;
        if (count > 0) _sendProgressAt = worker.Now;
        _sending.Consume(State == ConnectionState.Closed ? _sending.Length : count, Pool);
    }

    /// <summary>Starts sending. It never blocks, and reports an error as a send in flight followed by <see cref="Abort"/>.</summary>
    /// <param name="bytes">They stay in place until the send has ended.</param>
    /// <param name="isLast">The FIN follows at once, so both may leave in one packet.</param>
    /// <param name="sent">How many bytes were taken during this call.</param>
    /// <returns>True if all were taken. Otherwise the send is in flight until <see cref="SendCompleted"/>.</returns>
    protected abstract bool Send(ArraySegment<byte> bytes, bool isLast, out int sent);

    private void CallWritable()
    {
        _wantsWritable = false;
        Call(Callback.Writable);
    }

    private void ReleaseReadyReplies()
    {
        try
        {
            while (CanReleaseReply) _replies!.ReleaseOldest(ref _filling, Pool);
        }
        catch (Exception error)
        {
            // Later replies can't follow a gap: the peer would take them for answers to the wrong requests.
            _replies!.Clear(Pool);
            Fail(error);
        }
    }

    private void SendOutput()
    {
        if (_filling.IsEmpty) _filling.Clear(Pool);
        while (!_isSendInFlight && UnsentBytes > 0)
        {
            if (_sending.IsEmpty)
            {
                (_sending, _filling, _sendProgressAt) = (_filling, default, _worker.Now);
                _worker.Counters.BytesSent += _sending.Length + _directBytes;
                _directBytes = 0;
            }

            _isSendInFlight = !Send(_sending.Segment, State == ConnectionState.Flushing && _filling.IsEmpty, out int sent);
            if (sent > 0) _sendProgressAt = _worker.Now;
            _sending.Consume(sent, Pool);
        }
    }

    private void DropOutput()
    {
        _filling.Clear(Pool);
        _replies?.Clear(Pool);
        _directBytes = 0;
        if (!_isSendInFlight) _sending.Clear(Pool);
    }
}
