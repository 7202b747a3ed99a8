using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// One word of the index: where an entry's cell is (44 bits), and its value's length (12) and key's length (8).
/// </summary>
/// <remarks>
/// A cell is the key followed by the value, with no header. Because address and lengths are read in one load,
/// a reader that races with a writer may see stale bytes, but never leaves the cell.
/// </remarks>
internal readonly unsafe struct Slot
{
    public const ulong AddressLimit = 1UL << 48;

    /// <summary>In place of a value's length: the cell holds a <see cref="PageChain"/> with the value.</summary>
    public const int Chained = 0xFFF;

    private readonly ulong _bits;

    // Cells are aligned to 16 bytes, so the address's low four bits are free for the length.
    public Slot(byte* cell, int keyBytes, int valueBytes) => _bits = ((ulong)cell << 16) | (uint)(valueBytes << 8) | (uint)keyBytes;

    public byte* Cell => (byte*)(_bits >> 20 << 4);

    public int KeyBytes => (byte)_bits;

    public int ValueBytes => (int)(_bits >> 8) & 0xFFF;

    public bool IsChained => ValueBytes == Chained;

    /// <summary>How much of the cell is in use.</summary>
    public int CellBytes => CellBytesOf(KeyBytes, ValueBytes);

    public ReadOnlySpan<byte> Key => new(Cell, KeyBytes);

    /// <summary>The value, unless <see cref="IsChained"/>.</summary>
    public Span<byte> Value => new(Cell + KeyBytes, ValueBytes);

    /// <summary>The value, if <see cref="IsChained"/>.</summary>
    public PageChain Chain
    {
        get => Unsafe.ReadUnaligned<PageChain>(Cell + KeyBytes);
        set => Unsafe.WriteUnaligned(Cell + KeyBytes, value);
    }

    public static int CellBytesOf(int keyBytes, int valueBytes) => keyBytes + (valueBytes == Chained ? sizeof(PageChain) : valueBytes);

    /// <summary>Reads a slot that a writer may be changing, exactly once.</summary>
    public static Slot Load(Slot* slot) => Unsafe.BitCast<ulong, Slot>(Volatile.Read(ref *(ulong*)slot));

    public Slot MovedTo(byte* cell) => new(cell, KeyBytes, ValueBytes);
}
