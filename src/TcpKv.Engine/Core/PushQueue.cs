namespace TcpKv.Engine.Core;

/// <summary>What other threads have left for one connection, counted against the budget. Its owner's lock guards it.</summary>
internal struct PushQueue(BufferBudget budget, int maxBytes)
{
    private ByteQueue _bytes;
    private long _handlerBytes;
    private long _countedBytes;

    public readonly int MaxBytes => maxBytes;

    /// <summary>Any thread may read it, without the lock.</summary>
    public readonly long CountedBytes => Volatile.Read(in _countedBytes);

    public readonly ReadOnlySpan<byte> Span => _bytes.Span;

    public bool TryAdd(ReadOnlySpan<byte> bytes)
    {
        if (!HasRoomFor(bytes.Length)) return false;

        try
        {
            _bytes.Append(bytes, budget.SharedPool);
        }
        catch (OutOfMemoryException)
        {
            return false;
        }
        CountBuffers();
        return true;
    }

    /// <summary>Counts memory that somebody else keeps for the connection.</summary>
    public void AddHeldBytes(long change)
    {
        _handlerBytes = Math.Max(0, _handlerBytes + change);
        CountBuffers();
    }

    public void DropBytes()
    {
        _bytes.Clear(budget.SharedPool);
        CountBuffers();
    }

    public void DropAll()
    {
        _handlerBytes = 0;
        DropBytes();
    }

    // A push can't wait for a permit, so when memory is short it is refused.
    private readonly bool HasRoomFor(int bytes)
    {
        long total = (long)_bytes.Length + bytes;
        long usedByOthers = budget.IsShort ? budget.Used - _countedBytes : 0;
        if (usedByOthers > budget.Ceiling) return total <= BufferBudget.SmallBytes;

        return _bytes.IsEmpty || total <= (usedByOthers >= budget.Limit ? Math.Min(maxBytes, Output.UsualBound) : maxBytes);
    }

    private void CountBuffers()
    {
        long change = _bytes.Capacity + _handlerBytes - _countedBytes;
        Volatile.Write(ref _countedBytes, _countedBytes + change);
        if (change != 0) budget.Add(change);
    }
}
