using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// One word of the index: where an entry's cell is (44 bits), and its value's length (12) and key's length (8).
/// </summary>
/// <remarks>
/// A plain cell is the key followed by the value, with no header. Because address and lengths are read in one load,
/// a reader that races with a writer may see stale bytes, but never leaves the cell.
/// </remarks>
internal readonly unsafe struct Slot
{
    public const ulong AddressLimit = 1UL << 48;

    /// <summary>In place of a value's length: the cell holds a <see cref="PageChain"/> with the value.</summary>
    public const int Chained = 0xFFF;

    /// <summary>In place of a value's length: an <see cref="ExpiryHeader"/> follows the key, and has the length.</summary>
    public const int Expiring = 0xFFE;

    private readonly ulong _bits;

    // Cells are aligned to 16 bytes, so the address's low four bits are free for the length.
    public Slot(byte* cell, int keyBytes, int valueBytes)
    {
        Debug.Assert((ulong)cell % 16 == 0 && (ulong)cell < AddressLimit, "The address doesn't fit its bits.");
        Debug.Assert((uint)keyBytes <= byte.MaxValue && (uint)valueBytes <= Chained, "A length doesn't fit its bits.");
        _bits = ((ulong)cell << 16) | (uint)(valueBytes << 8) | (uint)keyBytes;
    }

    public byte* Cell => (byte*)(_bits >> 20 << 4);

    public int KeyBytes => (byte)_bits;

    public int ValueBytes => (int)(_bits >> 8) & 0xFFF;

    /// <summary>Whether the value lies in the cell and never expires.</summary>
    public bool IsPlain => ValueBytes < Expiring;

    public bool HasExpiry => ValueBytes == Expiring;

    /// <summary>How many bytes of the cell are certainly in use, judging by the slot without reading the cell.</summary>
    public int KnownBytes => KeyBytes + (IsPlain ? ValueBytes : sizeof(PageChain));

    public ReadOnlySpan<byte> Key => new(Cell, KeyBytes);

    /// <summary>Only if <see cref="HasExpiry"/>.</summary>
    public ExpiryHeader* Header => (ExpiryHeader*)(Cell + KeyBytes);

    /// <summary>The value, if <see cref="IsPlain"/>.</summary>
    public Span<byte> PlainValue => new(Cell + KeyBytes, ValueBytes);

    /// <summary><see cref="CellValue.Stamp"/>, if <see cref="IsPlain"/>.</summary>
    public uint PlainStamp => Unsafe.ReadUnaligned<uint>(Cell + KeyBytes + ValueBytes);

    /// <summary>This may read the cell. Without the lock, check the version before using the result.</summary>
    public CellValue Value => HasExpiry ? new((byte*)(Header + 1), Header->ValueBytes) : new(Cell + KeyBytes, ValueBytes);

    /// <summary>Reads a slot that a writer may be changing, exactly once.</summary>
    public static Slot Load(Slot* slot) => Unsafe.BitCast<ulong, Slot>(Volatile.Read(ref *(ulong*)slot));

    public bool HasExpiredBy(long now) => HasExpiry && Header->Deadline <= now;

    public Slot MovedTo(byte* cell) => new(cell, KeyBytes, ValueBytes);
}
