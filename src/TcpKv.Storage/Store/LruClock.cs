using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>
/// The coarse time with which an evicting store stamps each entry when it is used. It ticks with the bytes written, so
/// it tells entries apart however fast they are replaced, while a key that is read often is rarely stamped again.
/// </summary>
/// <remarks>Padded, since every read loads the time.</remarks>
[StructLayout(LayoutKind.Explicit, Size = 128)]
internal sealed class LruClock(long capacityBytes)
{
    public const int StampBytes = sizeof(uint);

    private const int TicksPerTurnover = 256;

    [FieldOffset(56)]
    private readonly long _bytesPerTick = capacityBytes / TicksPerTurnover;

    [FieldOffset(64)]
    private uint _now;

    /// <summary>It wraps around, so only the difference from an earlier stamp has a meaning.</summary>
    public uint Now => Volatile.Read(ref _now);

    public void Tick() => Interlocked.Increment(ref _now);

    /// <summary>Ticks with a chance in proportion to the bytes. That gives the same rate as counting them would, and the writers share no counter.</summary>
    public void NoteWritten(long bytes)
    {
        if (Random.Shared.NextInt64(_bytesPerTick) < bytes)
            Tick();
    }
}
