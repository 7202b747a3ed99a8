namespace TcpKv.Engine.Core;

/// <summary>
/// The only way to a connection's descriptor from outside its model. The descriptor stays open while the lease lasts, so its
/// number can't have become another connection's. Any thread may take one, for a call that doesn't block.
/// </summary>
internal readonly ref struct SocketLease(ConnectionDriver connection)
{
    private readonly ConnectionDriver? _held = connection.TryHoldSocket() ? connection : null;

    /// <summary>-1 if the socket has been closed, which makes every system call fail.</summary>
    public int Descriptor => _held?.DescriptorForLease ?? -1;

    public bool IsOpen => _held is not null;

    public void Dispose() => _held?.ReleaseSocket();
}
