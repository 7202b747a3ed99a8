using System.Runtime.InteropServices;

namespace TcpKv.Storage.Store;

/// <summary>What the cell of an expiring entry has between its key and its value. Times are a <see cref="StoreClock"/>'s.</summary>
[StructLayout(LayoutKind.Sequential, Pack = 1)]
internal struct ExpiryHeader
{
    // About 7,000 years, so that a time plus a limit can't overflow.
    private const long NoLimit = long.MaxValue / 4;

    private readonly long _endOfLife;
    private readonly long _slidingTicks;
    private readonly ushort _valueBytes;

    public ExpiryHeader(Expiry expiry, long now, int valueBytes)
    {
        _endOfLife = now + TicksOf(expiry.LifetimeMs);
        _slidingTicks = TicksOf(expiry.SlidingMs);
        _valueBytes = (ushort)valueBytes;
        Renew(now);
    }

    /// <summary>When the entry expires unless it is renewed. It never moves back.</summary>
    public long Deadline { readonly get; private set; }

    public readonly bool IsSliding => _slidingTicks != NoLimit;

    /// <summary>The value's length, or <see cref="Slot.Chained"/>. The slot has <see cref="Slot.Expiring"/> in its place.</summary>
    public readonly int ValueBytes => _valueBytes;

    public void Renew(long now) => Deadline = Math.Min(now + _slidingTicks, _endOfLife);

    private static long TicksOf(ulong limitMs) =>
        limitMs is 0 or > NoLimit / TimeSpan.TicksPerMillisecond ? NoLimit : (long)limitMs * TimeSpan.TicksPerMillisecond;
}
