using System.Buffers;
using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace TcpKv.Engine.Core;

/// <summary>The state of a half-close, in which the handler ends its output and goes on reading.</summary>
internal enum HalfClose : byte
{
    None,
    Requested,
    Sent,
}

/// <summary>
/// The bytes on their way out. The handler fills one buffer while the model sends the other, so no buffer moves under
/// an operation.
/// </summary>
internal struct Output()
{
    public const int UsualBound = 128 * 1024;

    private ByteQueue _filling;
    private ByteQueue _sending;
    private OrderedReplies? _replies;

    // How many of the last bytes written are pushes. Some of them may have left.
    private int _trailingPushBytes;

    /// <summary>With this many bytes unsent, reading pauses. It is lower while memory is short.</summary>
    public int Bound { get; set; } = UsualBound;

    public bool IsSendInFlight { get; private set; }

    /// <summary>Whether output is waiting for the peer. A run that follows a short send has none in flight until it flushes.</summary>
    public readonly bool IsLeaving => IsSendInFlight || HasBatch || IsSocketBehind;

    /// <summary>Whether the handler has more of a long reply to write.</summary>
    public bool WantsWritable { get; set; }

    /// <summary>Whether the handler is in the middle of a reply that no push may split.</summary>
    public bool HoldsPushes { get; set; }

    /// <summary>Whether the running call has pushed to its own connection, which must go before what it writes next.</summary>
    public bool HasOwnPush { get; set; }

    /// <summary>Whether the handler has begun to copy a stream to the output. From then on no send may hold up the input.</summary>
    public bool HasCopy { get; set; }

    public HalfClose HalfClose { get; set; }

    public readonly int UnsentBytes => _filling.Length + _sending.Length;

    /// <summary>Whether no reply is among the unsent bytes.</summary>
    public readonly bool HasOnlyPushes => UnsentBytes <= _trailingPushBytes;

    public readonly long Capacity => (long)_filling.Capacity + _sending.Capacity + (_replies?.WaitingBytes ?? 0);

    public readonly bool IsFull => UnsentBytes + (_replies?.WaitingBytes ?? 0) >= Bound;

    /// <summary>Unlike <see cref="IsFull"/>, this can't be held true by a pending reply that waits for a timer or a wake.</summary>
    public readonly bool IsSocketBehind => UnsentBytes >= Bound;

    public readonly int PendingReplies => _replies?.Count ?? 0;

    public readonly Task? AbandonedReplies => _replies?.Abandoned;

    public readonly bool CanReleaseReply => _replies is { IsOldestReady: true } && !IsSocketBehind;

    // The handler isn't called after a short send. It would add another part each time, until the outbox filled and reading stopped.
    public readonly bool CanCallWritable => WantsWritable && !IsSendInFlight && _sending.IsEmpty && !IsFull;

    /// <summary>What has been written since the last batch was made.</summary>
    public readonly ReadOnlySpan<byte> Written => _filling.Span;

    public readonly bool HasWritten => !_filling.IsEmpty;

    /// <summary>Whether some of the batch that the model is sending remains.</summary>
    public readonly bool HasBatch => !_sending.IsEmpty;

    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public Span<byte> Reserve(int minimumLength, ArrayPool<byte> pool) =>
        PendingReplies > 0 ? _replies!.Tail.Reserve(minimumLength, pool) : _filling.Reserve(minimumLength, pool);

    public void Commit(int count)
    {
        _trailingPushBytes = 0;
        if (PendingReplies > 0) _replies!.Tail.Commit(count);
        else _filling.Commit(count);
    }

    public void Write(ReadOnlySpan<byte> bytes, ArrayPool<byte> pool)
    {
        if (bytes.IsEmpty) return;

        bytes.CopyTo(Reserve(bytes.Length, pool));
        Commit(bytes.Length);
    }

    /// <summary>Writes bytes that answer no request: behind the replies that are still being computed, or ahead of them.</summary>
    public void Push(ReadOnlySpan<byte> bytes, bool overtakes, ArrayPool<byte> pool)
    {
        if (PendingReplies > 0 && !overtakes)
        {
            Write(bytes, pool);
            return;
        }
        _trailingPushBytes = Math.Min(_trailingPushBytes, UnsentBytes) + bytes.Length;
        _filling.Append(bytes, pool);
    }

    public void WriteWhenReady(Task<byte[]> reply, Connection owner)
    {
        if (reply.IsCompletedSuccessfully) Write(reply.Result, owner.Pool);
        else (_replies ??= new OrderedReplies(owner)).Add(reply);
    }

    /// <summary>Throws what a reply's task threw.</summary>
    public void ReleaseReadyReplies(ArrayPool<byte> pool)
    {
        _trailingPushBytes = 0;
        while (CanReleaseReply) _replies!.ReleaseOldest(ref _filling, pool);
    }

    public readonly void DropPendingReplies(ArrayPool<byte> pool) => _replies?.Clear(pool);

    public void DropWritten(ArrayPool<byte> pool) => _filling.Clear(pool);

    /// <summary>A stage has made <paramref name="wireBytes"/> of what was written, and has perhaps added some of its own.</summary>
    public void EndEncoding(int wireBytes, ArrayPool<byte> pool)
    {
        if (HasOnlyPushes) _trailingPushBytes = wireBytes;
        DropWritten(pool);
    }

    /// <summary>Makes what has been written the next batch.</summary>
    public void BeginBatch() => BeginBatch(ref _filling);

    /// <summary>Takes the next batch, with its buffer, from a stage.</summary>
    public void BeginBatch(ref ByteQueue bytes)
    {
        Debug.Assert(!IsSendInFlight && _sending.Capacity == 0, "The last batch hasn't left.");
        Debug.Assert(!bytes.IsEmpty, "A batch has bytes.");
        _sending = bytes;
        bytes = default;
    }

    /// <summary>The next bytes of the batch, which stay in place until <see cref="EndSend"/>. There are none for a FIN that waits.</summary>
    public ArraySegment<byte> BeginSend()
    {
        Debug.Assert(!IsSendInFlight, "Two sends at once could change places.");
        IsSendInFlight = true;

        // Some models report only whole sends, so a reply goes apart from the many pushes that may get stuck behind it.
        int replyBytes = _trailingPushBytes >= Bound ? UnsentBytes - _trailingPushBytes : 0;
        return replyBytes > 0 && replyBytes < _sending.Length ? _sending.Segment[..replyBytes] : _sending.Segment;
    }

    public void CountSent(int count, ArrayPool<byte> pool)
    {
        Debug.Assert(count <= _sending.Length, "More was sent than was given.");
        _sending.Consume(count, pool);
    }

    public void EndSend() => IsSendInFlight = false;

    /// <summary>Gives back every buffer but one that the kernel may still be reading.</summary>
    public void Clear(ArrayPool<byte> pool)
    {
        _filling.Clear(pool);
        _replies?.Clear(pool);
        if (!IsSendInFlight) _sending.Clear(pool);
    }
}
