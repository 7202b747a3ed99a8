using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// The coarse time with which an evicting store stamps each entry when it is used. It ticks with the bytes written, so
/// it tells entries apart however fast they turn over, while a key that is read often is rarely stamped again.
/// </summary>
/// <remarks>Padded, since every read loads the time and every write adds to the bytes.</remarks>
[StructLayout(LayoutKind.Explicit, Size = 256)]
internal sealed class UseClock(long capacityBytes)
{
    public const int StampBytes = sizeof(uint);

    private const int TicksPerTurnover = 256;

    [FieldOffset(64)]
    private uint _now;

    [FieldOffset(128)]
    private long _writtenBytes;

    [FieldOffset(136)]
    private readonly long _bytesPerTick = capacityBytes / TicksPerTurnover;

    /// <summary>It wraps around, so only the difference from an earlier stamp has a meaning.</summary>
    public uint Now => Volatile.Read(ref _now);

    public void Tick() => Interlocked.Increment(ref _now);

    public void NoteWritten(long bytes)
    {
        long total = Interlocked.Add(ref _writtenBytes, bytes);
        if (total % _bytesPerTick < bytes)
            Tick();
    }
}
