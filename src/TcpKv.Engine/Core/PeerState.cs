namespace TcpKv.Engine.Core;

/// <summary>What the kernel knows of the peer's side of a connection.</summary>
internal enum PeerState
{
    Open,

    /// <summary>It has sent FIN, and may still be reading.</summary>
    Finished,

    /// <summary>It has closed in both directions.</summary>
    Closed,

    /// <summary>It has reset the connection, or keep-alive has given it up.</summary>
    Reset,
}
