using System.Diagnostics;

namespace TcpKv.Storage.Store;

/// <summary>
/// An entry that is about to be written, and the shape that it will have. A cell holds, in order: the key, an
/// <see cref="ExpiryHeader"/> if it expires, the <see cref="CellValue"/>, and a stamp if the store evicts.
/// </summary>
internal readonly unsafe ref struct NewEntry
{
    private readonly Expiry _expiry;
    private readonly int _valueBytes;
    private readonly int _cellBytes;

    public NewEntry(ReadOnlySpan<byte> key, ReadOnlySpan<byte> value, Expiry expiry, int stampBytes)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan(key.Length, KeyValueStore.MaxKeyBytes);

        int otherBytes = key.Length + (expiry.IsNone ? 0 : sizeof(ExpiryHeader)) + stampBytes;
        Key = key;
        Value = value;
        _expiry = expiry;
        _valueBytes = value.Length > CellHeap.MaxCellBytes - otherBytes ? Slot.Chained : value.Length;
        _cellBytes = otherBytes + CellValue.SizeOf(_valueBytes);
    }

    public ReadOnlySpan<byte> Key { get; }

    public ReadOnlySpan<byte> Value { get; }

    public bool NeedsChain => _valueBytes == Slot.Chained;

    public long ChainCostBytes => NeedsChain ? PageChain.CostOf(Value.Length) : 0;

    public long CostBytes => CellHeap.CostOf(_cellBytes) + ChainCostBytes;

    /// <summary>Fills a new cell, all but its stamp. The cost must have been reserved.</summary>
    /// <param name="cells">Where the cell goes.</param>
    /// <param name="chain">The value's pages, if it <see cref="NeedsChain"/>.</param>
    /// <param name="clock">Read only if the entry expires.</param>
    public Slot WriteTo(CellHeap cells, PageChain chain, StoreClock clock)
    {
        Debug.Assert(chain.Exists == NeedsChain, "A value is in its cell or in a chain.");
        byte* cell = cells.Push(CellHeap.ClassOf(_cellBytes), Key);
        var slot = new Slot(cell, Key.Length, _expiry.IsNone ? _valueBytes : Slot.Expiring);
        if (slot.HasExpiry)
            *slot.Header = new ExpiryHeader(_expiry, clock.Now, _valueBytes);

        CellValue stored = slot.Value;
        Debug.Assert(stored.End <= cell + _cellBytes, "The value would overrun its cell.");
        if (NeedsChain)
            stored.Chain = chain;
        else
            Value.CopyTo(stored.Bytes);
        return slot;
    }
}
