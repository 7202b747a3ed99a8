using System.Buffers;
using System.Diagnostics;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Edge.Proxy;

/// <summary>Reads a trusted proxy's header, and then puts the client's own stage in its place.</summary>
internal sealed class ProxyStage : StreamStage
{
    private readonly ProxyHeader _header = new();

    public override void Receive(Connection connection, ReadOnlySpan<byte> bytes)
    {
        PortEdge port = connection.Listener.Edge;
        OperationStatus status = _header.Read(bytes, out int used);
        if (status == OperationStatus.InvalidData)
        {
            port.NoteFailure(RemoteEndPoint, HandshakeFault.ProxyHeader, "a peer in TrustedProxies must begin with one");
            connection.RefuseInput(CloseReason.HandshakeFailed);
        }
        else if (status == OperationStatus.Done && port.Admit(connection, _header.Info!.Client ?? RemoteEndPoint, _header.Info) is { } next)
        {
            connection.Stage = next;
            next.HasBegun = used < bytes.Length;
            if (next.IsTransparent) connection.Establish();
            if (next.HasBegun) next.Receive(connection, bytes[used..]);
        }
    }

    public override void Advance(Connection connection)
    {
        if (connection.HasInputEnded) connection.DeliverEnd();
    }

    public override void Encode(Connection connection, ReadOnlySpan<byte> bytes) => throw new UnreachableException("There is no handler yet.");

    public override void Close(Connection connection)
    {
        connection.Listener.Edge.NoteUnfinished(connection);
        base.Close(connection);
    }
}
