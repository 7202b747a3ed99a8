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

    /// <summary>Copies a value into pages whose cost has been charged. The one reference is the store's.</summary>
    public PageChain(PagePool pool, ReadOnlySpan<byte> value)
    {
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

    public static long CostOf(int valueBytes) => (valueBytes + PayloadBytes - 1L) / PayloadBytes * PagePool.PageBytes;

    public void AddReference() => Interlocked.Increment(ref _first->References);

    /// <summary>
    /// Gives up the store's reference, after which no other may be added. The store's budget has the room back at once,
    /// even if readers keep the pages: a client that stalls must not be able to stop others' writes.
    /// </summary>
    public void LeaveStore(PagePool pool)
    {
        if (Volatile.Read(ref _first->References) == 1)
        {
            pool.Refund(ReturnPages(pool));
            return;
        }

        pool.Detach(CostOf(Length));
        Release(pool);
    }

    /// <summary>Gives up a reference that <see cref="AddReference"/> added.</summary>
    public void Release(PagePool pool)
    {
        if (Interlocked.Decrement(ref _first->References) == 0)
            pool.RefundDetached(ReturnPages(pool));
    }

    private long ReturnPages(PagePool pool)
    {
        long costBytes = CostOf(Length);
        pool.Return((byte*)_first, _first->Last, costBytes / PagePool.PageBytes);
        return costBytes;
    }

    private static Span<byte> PayloadOf(byte* page) => new(page + HeaderBytes, PayloadBytes);

    /// <summary>A position in a chain to which the caller holds a reference.</summary>
    public struct Cursor(PageChain chain)
    {
        private byte* _page = (byte*)chain._first;
        private int _offset;

        /// <summary>Fills the destination, which must not reach past the value's end.</summary>
        public void Read(Span<byte> destination)
        {
            while (!destination.IsEmpty)
            {
                if (_offset == PayloadBytes)
                {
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

    // Every page starts with its link, so that the pool can take a chain back as it is. The rest is the first page's.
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
