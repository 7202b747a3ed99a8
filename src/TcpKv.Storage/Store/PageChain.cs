using System.Diagnostics;
using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// A value too large for a cell, in a list of pages, so that it needs no contiguous room. It never changes, and
/// counts its references: the store holds one, and so does each reader that is still sending it.
/// </summary>
internal readonly unsafe struct PageChain
{
    private const int HeaderBytes = 32;
    private const int PayloadBytes = PagePool.PageBytes - HeaderBytes;

    private readonly Header* _first;

    /// <summary>Copies a value into pages whose cost has been reserved. The one reference is the store's.</summary>
    public PageChain(PagePool pool, ReadOnlySpan<byte> value)
    {
        Debug.Assert(!value.IsEmpty, "No page is reserved for an empty value.");
        byte* page = pool.Take();
        _first = (Header*)page;
        _first->References = 1;
        _first->Length = value.Length;
        for (; value.Length > PayloadBytes; value = value[PayloadBytes..])
        {
            value[..PayloadBytes].CopyTo(PayloadOf(page));
            page = PagePool.NextOf(page) = pool.Take();
        }

        value.CopyTo(PayloadOf(page));
        _first->Last = page;
    }

    public bool Exists => _first != null;

    public int Length => _first->Length;

    public long CostBytes => CostOf(Length);

    /// <summary>Whether a reader holds a reference. No reader can add one while the caller holds the shard's lock.</summary>
    public bool HasReaders => Volatile.Read(ref _first->References) > 1;

    public static long CostOf(int valueBytes) => (valueBytes + PayloadBytes - 1L) / PayloadBytes * PagePool.PageBytes;

    /// <summary>Needs the shard's lock, with the value still in the store.</summary>
    public void AddReference()
    {
        int references = Interlocked.Increment(ref _first->References);
        Debug.Assert(references > 1, "The chain had been freed.");
    }

    /// <summary>Gives up a reader's reference, or the store's once the chain's cost has been detached.</summary>
    public void Release(MemoryBudget budget)
    {
        int references = Interlocked.Decrement(ref _first->References);
        Debug.Assert(references >= 0, "A reference was given up twice.");
        if (references > 0)
            return;

        long costBytes = CostBytes;
        Free(budget.Pages);
        budget.ReleaseDetached(costBytes);
    }

    /// <summary>Returns the pages of a chain that no reader holds. Release its cost afterwards.</summary>
    public void Free(PagePool pool)
    {
        Debug.Assert(!HasReaders, "A reader would see the pages' next use.");
        pool.Return((byte*)_first, _first->Last, CostBytes / PagePool.PageBytes);
    }

    private static Span<byte> PayloadOf(byte* page) => new(page + HeaderBytes, PayloadBytes);

    /// <summary>A position in a chain to which the caller holds a reference.</summary>
    public struct Cursor(PageChain chain)
    {
        private readonly Header* _first = chain._first;
        private byte* _page = (byte*)chain._first;
        private int _offset;

        /// <summary>Fills the destination, which must not reach past the value's end.</summary>
        public void Read(Span<byte> destination)
        {
            Debug.Assert(_first->References > 0, "The chain has been freed.");
            while (!destination.IsEmpty)
            {
                if (_offset == PayloadBytes)
                {
                    Debug.Assert(_page != _first->Last, "The read passes the value's end.");
                    _page = PagePool.NextOf(_page);
                    _offset = 0;
                }

                int count = Math.Min(destination.Length, PayloadBytes - _offset);
                PayloadOf(_page).Slice(_offset, count).CopyTo(destination);
                _offset += count;
                destination = destination[count..];
            }
        }
    }

    // Every page starts with its link, so that the pool can take a chain back as it is. Only the first page uses the other fields.
    [StructLayout(LayoutKind.Explicit, Size = HeaderBytes)]
    private struct Header
    {
        [FieldOffset(8)]
        public byte* Last;

        [FieldOffset(16)]
        public int References;

        [FieldOffset(20)]
        public int Length;
    }
}
