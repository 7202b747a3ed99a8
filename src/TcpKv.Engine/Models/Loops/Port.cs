namespace TcpKv.Engine.Models.Loops;

/// <summary>A listener, as one loop sees it.</summary>
internal sealed record Port(Listener Listener, int Descriptor)
{
    public AcceptState State { get; set; }
}

internal enum AcceptState
{
    Idle,

    /// <summary>The kernel will tell of one connection.</summary>
    Single,

    /// <summary>The kernel will tell of every connection, until it is told to stop.</summary>
    Standing,
    Cancelling,
}
