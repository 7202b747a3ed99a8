using System.Runtime.InteropServices;

namespace TcpKv.Engine.Diagnostics;

/// <summary>One thread's share of the metrics: plain additions, summed only when somebody looks.</summary>
// The spare room at each end keeps the busy counters off any cache line that another thread's object shares.
[StructLayout(LayoutKind.Explicit, Size = 176)]
internal struct Counters
{
    [FieldOffset(64)] public long Requests;
    [FieldOffset(72)] public long BytesReceived;
    [FieldOffset(80)] public long BytesSent;
    [FieldOffset(88)] public long Accepted;

    /// <summary>May be negative, since a connection can pause on one thread and resume on another.</summary>
    [FieldOffset(96)] public long Paused;

    /// <summary>The change in buffers that the budget hasn't heard of yet.</summary>
    [FieldOffset(104)] public long UnbookedBytes;

    public void Add(in Counters other)
    {
        Requests += other.Requests;
        BytesReceived += other.BytesReceived;
        BytesSent += other.BytesSent;
        Accepted += other.Accepted;
        Paused += other.Paused;
        UnbookedBytes += other.UnbookedBytes;
    }
}
