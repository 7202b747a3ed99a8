using System.Diagnostics;

namespace TcpKv.Storage.Store;

/// <summary>
/// A shard's cells, in pages of one size class each. Every class is a stack with no gaps: the shard fills a freed
/// cell with the top one, so however scattered the deletes are, whole pages come free. Needs the shard's lock.
/// </summary>
/// <remarks>
/// A page is its cells, then one byte per cell with its key's length (to find the slot of a cell that must move),
/// and in its last word a link to the page below.
/// </remarks>
internal sealed unsafe class CellHeap(PagePool pool)
{
    /// <summary>Two of these fill a page. An entry that is any larger might as well have pages of its own.</summary>
    public const int MaxCellBytes = 4080;

    private const int Alignment = 16;
    private const int UsableBytes = PagePool.PageBytes - sizeof(long);

    private static readonly SizeClass[] Classes = BuildClasses();
    private static readonly byte[] ClassByUnits =
    [
        .. Enumerable.Range(0, (MaxCellBytes / Alignment) + 1)
            .Select(units => (byte)Array.FindIndex(Classes, size => size.CellBytes >= units * Alignment)),
    ];

    private readonly Top[] _tops = new Top[Classes.Length];

    /// <summary>The most that a heap holds beyond the cost of its cells: the top page of each class.</summary>
    public static int SlackBytes => Classes.Length * PagePool.PageBytes;

    public static int ClassOf(int cellBytes) => ClassByUnits[(cellBytes + Alignment - 1) / Alignment];

    /// <summary>A cell's share of its page.</summary>
    public static int CostOf(int cellBytes) => Classes[ClassOf(cellBytes)].CostBytes;

    /// <summary>Adds a cell that starts with the key. Its cost must have been reserved.</summary>
    public byte* Push(int sizeClass, ReadOnlySpan<byte> key)
    {
        SizeClass size = Classes[sizeClass];
        ref Top top = ref _tops[sizeClass];
        if (top.Page == null || top.Count == size.CellsPerPage)
        {
            byte* page = pool.Take();
            PageBelow(page) = top.Page;
            top = new Top { Page = page };
        }

        Debug.Assert(top.Count < size.CellsPerPage, "The cell would overlap the keys' lengths.");
        byte* cell = top.Page + (top.Count * size.CellBytes);
        size.KeyLengthsOf(top.Page)[top.Count++] = (byte)key.Length;
        key.CopyTo(new Span<byte>(cell, size.CellBytes));
        return cell;
    }

    /// <summary>Returns the top cell of a class, which is the one that <see cref="Remove"/> will move.</summary>
    public byte* Peek(int sizeClass, out int keyBytes)
    {
        SizeClass size = Classes[sizeClass];
        Top top = _tops[sizeClass];
        Debug.Assert(PagePool.IsPage(top.Page) && top.Count > 0, "The class has no cell.");
        keyBytes = size.KeyLengthsOf(top.Page)[top.Count - 1];
        return top.Page + ((top.Count - 1) * size.CellBytes);
    }

    /// <summary>Frees a cell by moving the top one into it. Release its cost afterwards.</summary>
    public void Remove(int sizeClass, byte* cell)
    {
        SizeClass size = Classes[sizeClass];
        byte* page = (byte*)((nint)cell & -PagePool.PageBytes);
        Debug.Assert((int)(cell - page) % size.CellBytes == 0 && cell < size.KeyLengthsOf(page), "The cell is of another class.");
        Buffer.MemoryCopy(Peek(sizeClass, out int keyBytes), cell, size.CellBytes, size.CellBytes);
        size.KeyLengthsOf(page)[(int)(cell - page) / size.CellBytes] = (byte)keyBytes;

        ref Top top = ref _tops[sizeClass];
        if (--top.Count == 0)
        {
            byte* emptied = top.Page;
            top = new Top { Page = PageBelow(emptied), Count = size.CellsPerPage };
            pool.Return(emptied);
        }
    }

    private static ref byte* PageBelow(byte* page) => ref *(byte**)(page + UsableBytes);

    // Of the sizes that give a page the same number of cells, only the largest is worth having.
    private static SizeClass[] BuildClasses() =>
    [
        .. Enumerable.Range(1, MaxCellBytes / Alignment)
            .Select(units => new SizeClass(units * Alignment))
            .GroupBy(size => size.CellsPerPage, (_, sizes) => sizes.Last()),
    ];

    private struct Top
    {
        public byte* Page;
        public int Count;
    }

    private readonly struct SizeClass
    {
        public SizeClass(int cellBytes)
        {
            CellBytes = cellBytes;
            CellsPerPage = UsableBytes / (cellBytes + 1);
            CostBytes = (PagePool.PageBytes + CellsPerPage - 1) / CellsPerPage;
        }

        public int CellBytes { get; }

        public int CellsPerPage { get; }

        public int CostBytes { get; }

        public byte* KeyLengthsOf(byte* page) => page + (CellsPerPage * CellBytes);
    }
}
