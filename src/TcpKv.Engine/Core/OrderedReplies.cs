using System.Buffers;

namespace TcpKv.Engine.Core;

/// <summary>Replies that are still being computed, each with the output that was written after it and must wait for it.</summary>
internal sealed class OrderedReplies(Action onReady)
{
    private readonly Queue<Slot> _slots = new();
    private Slot? _newest;
    private int _bytesBehindOlder;

    public int Count => _slots.Count;

    public int WaitingBytes => _bytesBehindOlder + (_newest?.Following.Length ?? 0);

    public bool IsOldestReady => _slots.TryPeek(out Slot? oldest) && oldest.Reply.IsCompleted;

    /// <summary>Where output goes while <see cref="Count"/> isn't 0.</summary>
    public ref ByteQueue Tail => ref _newest!.Following;

    public void Add(Task<byte[]> reply)
    {
        _bytesBehindOlder = WaitingBytes;
        _slots.Enqueue(_newest = new Slot(reply));
        reply.ConfigureAwait(false).GetAwaiter().UnsafeOnCompleted(onReady);
    }

    /// <summary>Moves the oldest reply, and what waited for it, to the output. Throws what its task threw.</summary>
    public void ReleaseOldest(ref ByteQueue output, ArrayPool<byte> pool)
    {
        Slot oldest = _slots.Peek();
        output.Append(oldest.Reply.GetAwaiter().GetResult(), pool);
        output.Append(oldest.Following.Span, pool);
        RemoveOldest(pool);
    }

    public void Clear(ArrayPool<byte> pool)
    {
        while (Count > 0) RemoveOldest(pool);
    }

    private void RemoveOldest(ArrayPool<byte> pool)
    {
        Slot oldest = _slots.Dequeue();
        if (oldest == _newest) _newest = null;
        else _bytesBehindOlder -= oldest.Following.Length;
        oldest.Following.Clear(pool);
    }

    private sealed class Slot(Task<byte[]> reply)
    {
        public ByteQueue Following;

        public Task<byte[]> Reply { get; } = reply;
    }
}
