using System.Buffers;

namespace TcpKv.Engine.Core;

/// <summary>Replies that are still being computed, each with the output that was written after it and must wait for it.</summary>
internal sealed class OrderedReplies(Connection owner)
{
    private readonly Queue<Slot> _slots = new();
    private Slot? _newest;
    private long _bytesBehindOlder;
    private long _finishedBytes;

    public int Count => _slots.Count;

    /// <summary>The results that have come but not been released, and the output behind them.</summary>
    public long WaitingBytes => _bytesBehindOlder + (_newest?.Following.Length ?? 0) + Volatile.Read(ref _finishedBytes);

    /// <summary>Ends when the replies that were dropped have, and so no longer use the connection's services.</summary>
    public Task? Abandoned { get; private set; }

    public bool IsOldestReady => _slots.TryPeek(out Slot? oldest) && oldest.Reply!.IsCompleted;

    /// <summary>Where output goes while <see cref="Count"/> isn't 0.</summary>
    public ref ByteQueue Tail => ref _newest!.Following;

    public void Add(Task<byte[]> reply)
    {
        var slot = new Slot(this, reply);
        _slots.Enqueue(slot);
        _bytesBehindOlder += _newest?.Following.Length ?? 0;
        _newest = slot;
        reply.ConfigureAwait(false).GetAwaiter().UnsafeOnCompleted(slot.OnFinished);
    }

    /// <summary>Moves the oldest reply, and what waited for it, to the output. Throws what its task threw.</summary>
    public void ReleaseOldest(ref ByteQueue output, ArrayPool<byte> pool)
    {
        Slot oldest = _slots.Peek();
        output.Append(oldest.Reply!.GetAwaiter().GetResult(), pool);
        output.Append(oldest.Following.Span, pool);
        RemoveOldest(pool);
    }

    public void Clear(ArrayPool<byte> pool)
    {
        if (Count > 0) Abandoned = Task.WhenAll(_slots.Select(slot => (Task)slot.Reply!).Append(Abandoned ?? Task.CompletedTask));
        while (Count > 0) RemoveOldest(pool);
    }

    private void RemoveOldest(ArrayPool<byte> pool)
    {
        Slot oldest = _slots.Dequeue();
        if (oldest == _newest) _newest = null;
        else _bytesBehindOlder -= oldest.Following.Length;
        oldest.Following.Clear(pool);
        Interlocked.Add(ref _finishedBytes, -oldest.Retire());
    }

    private void CountFinished(int bytes)
    {
        Interlocked.Add(ref _finishedBytes, bytes);
        owner.Schedule();
    }

    private sealed class Slot(OrderedReplies replies, Task<byte[]> reply)
    {
        private const int Retired = -1;

        public ByteQueue Following;

        private int _countedBytes;

        /// <summary>Null once retired.</summary>
        public Task<byte[]>? Reply { get; private set; } = reply;

        /// <summary>Runs on the thread that finished the task, and may come after <see cref="Retire"/>.</summary>
        public void OnFinished()
        {
            int bytes = Reply is { IsCompletedSuccessfully: true, Result: { } result } ? result.Length : 0;
            if (Interlocked.CompareExchange(ref _countedBytes, bytes, 0) != Retired) replies.CountFinished(bytes);
        }

        /// <summary>Returns the bytes that were counted for it.</summary>
        public int Retire()
        {
            Reply = null;
            return Interlocked.Exchange(ref _countedBytes, Retired);
        }
    }
}
