using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Core;

/// <summary>How the output that the kernel holds is getting on.</summary>
/// <param name="IsOutstanding">Some of it hasn't been acknowledged.</param>
/// <param name="HasPeerVanished">The peer has been asked again and again, and hasn't answered for <see cref="DeadPeerTimeout"/>.</param>
/// <param name="AcknowledgedBytes">Over the connection's life.</param>
/// <param name="TimeSincePeerRead">How long ago the peer last took some.</param>
internal readonly record struct Delivery(bool IsOutstanding, bool HasPeerVanished, long AcknowledgedBytes, TimeSpan TimeSincePeerRead)
{
    /// <summary>This is as long as keep-alive needs to give up on a quiet connection.</summary>
    public static TimeSpan DeadPeerTimeout => TimeSpan.FromMinutes(2);

    public static Delivery? From(TcpInfo? info) => info is { } known
        ? new Delivery(known.IsOutstanding, known.Silence >= DeadPeerTimeout, known.AcknowledgedBytes, known.TimeSincePeerRead)
        : null;
}
