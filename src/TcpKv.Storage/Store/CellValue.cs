using System.Diagnostics;
using System.Runtime.CompilerServices;

namespace TcpKv.Storage.Store;

/// <summary>The part of a cell that holds the value: its bytes, or a <see cref="PageChain"/> with them.</summary>
/// <param name="start">Where it starts.</param>
/// <param name="valueBytes">The value's length, or <see cref="Slot.Chained"/>.</param>
internal readonly unsafe struct CellValue(byte* start, int valueBytes)
{
    public bool IsChained => valueBytes == Slot.Chained;

    /// <summary>The value, unless <see cref="IsChained"/>.</summary>
    public Span<byte> Bytes => new(start, valueBytes);

    /// <summary>The value, if <see cref="IsChained"/>.</summary>
    public PageChain Chain
    {
        get
        {
            Debug.Assert(IsChained, "A value's bytes are no address.");
            return Unsafe.ReadUnaligned<PageChain>(start);
        }

        set => Unsafe.WriteUnaligned(start, value);
    }

    public byte* End => start + SizeOf(valueBytes);

    /// <summary>When the entry was last used, by the <see cref="LruClock"/>. Only an evicting store's cells have room for it.</summary>
    public uint Stamp
    {
        get => Unsafe.ReadUnaligned<uint>(End);
        set => Unsafe.WriteUnaligned(End, value);
    }

    public static int SizeOf(int valueBytes) => valueBytes == Slot.Chained ? sizeof(PageChain) : valueBytes;
}
