using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics;

namespace TcpKv.Storage.Store;

/// <summary>One cache line of the index: seven slots, and a byte of each key's hash to tell them apart.</summary>
[StructLayout(LayoutKind.Explicit, Size = 64)]
internal unsafe struct Bucket
{
    public const int SlotCount = 7;
    public const byte EmptyTag = 0;

    private const uint AllSlots = (1 << SlotCount) - 1;

    [FieldOffset(0)]
    public fixed byte Tags[SlotCount];

    /// <summary>
    /// How many entries found this bucket full and went on to a later one. A search ends at a bucket whose
    /// count is 0, so deleting leaves no tombstones. Once at its maximum, the count stays there.
    /// </summary>
    [FieldOffset(SlotCount)]
    public byte OverflowCount;

    [FieldOffset(0)]
    private readonly ulong _header;

    /// <summary>A bit for each slot in use.</summary>
    public readonly uint Occupied => Match(EmptyTag) ^ AllSlots;

    public static byte TagOf(ulong hash) => Math.Max((byte)hash, (byte)(EmptyTag + 1));

    public static Slot* SlotsOf(Bucket* bucket) => (Slot*)bucket + 1;

    /// <summary>A bit for each slot that has this tag.</summary>
    [MethodImpl(MethodImplOptions.AggressiveInlining)]
    public readonly uint Match(byte tag) =>
        Vector128.Equals(Vector128.CreateScalarUnsafe(_header).AsByte(), Vector128.Create(tag)).ExtractMostSignificantBits() & AllSlots;
}
