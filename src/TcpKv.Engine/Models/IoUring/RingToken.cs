namespace TcpKv.Engine.Models.IoUring;

internal enum RingOperation : uint
{
    /// <summary>A cancel or a close, which nothing waits for.</summary>
    Ignored,
    Receive,
    Send,
    Accept,
    Signal,

    /// <summary>A Unix socket or an inherited one has a connection to accept.</summary>
    AcceptReady,
}

/// <summary>What a completion is for: the operation, and the connection's slot, the port's index or the signal's descriptor.</summary>
internal readonly record struct RingToken(RingOperation Operation, int Index)
{
    public ulong Bits => (ulong)Operation << 32 | (uint)Index;

    public static RingToken From(ulong bits) => new((RingOperation)(bits >> 32), (int)bits);
}
