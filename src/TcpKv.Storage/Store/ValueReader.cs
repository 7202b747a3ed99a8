namespace TcpKv.Storage.Store;

/// <summary>
/// A value as it was when opened, whatever happens to its key afterwards. A large one shares the store's pages and
/// keeps them until it is disposed. For one thread at a time.
/// </summary>
internal sealed class ValueReader : IDisposable
{
    private readonly byte[]? _copy;
    private readonly PageChain _chain;
    private MemoryBudget? _budget;
    private PageChain.Cursor _cursor;

    public ValueReader(byte[] copy)
    {
        _copy = copy;
        Length = Remaining = copy.Length;
    }

    /// <summary>Takes over a reference to the chain.</summary>
    public ValueReader(PageChain chain, MemoryBudget budget)
    {
        _chain = chain;
        _budget = budget;
        _cursor = new PageChain.Cursor(chain);
        Length = Remaining = chain.Length;
    }

    public int Length { get; }

    public int Remaining { get; private set; }

    /// <summary>Copies as many of the next bytes as fit, and returns their number.</summary>
    public int Read(Span<byte> destination)
    {
        int count = Math.Min(Remaining, destination.Length);
        if (_copy is not null)
        {
            _copy.AsSpan(Length - Remaining, count).CopyTo(destination);
        }
        else
        {
            ObjectDisposedException.ThrowIf(_budget is null, this);
            _cursor.Read(destination[..count]);
        }

        Remaining -= count;
        return count;
    }

    public void Dispose()
    {
        if (Interlocked.Exchange(ref _budget, null) is { } budget)
            _chain.Release(budget);
    }
}
