using System.Runtime.InteropServices;

namespace TcpKv.Engine.Core;

/// <summary>One thread's share of the server's gauges.</summary>
// The spare room at each end keeps the busy counters off any cache line that another thread's object shares.
[StructLayout(LayoutKind.Explicit, Size = 144)]
internal struct Counters
{
    /// <summary>May be negative, since a connection can pause on one thread and resume on another.</summary>
    [FieldOffset(64)] public long Paused;

    /// <summary>The change in buffers that the budget hasn't heard of yet.</summary>
    [FieldOffset(72)] public long UnreportedBytes;

    public void Add(in Counters other)
    {
        Paused += other.Paused;
        UnreportedBytes += other.UnreportedBytes;
    }
}
