using TcpKv.Engine.Core;

namespace TcpKv.Engine.Testing;

/// <summary>TLS in mid-stream with no bytes of its own: it succeeds at once, unless plain text came behind the command.</summary>
internal sealed class TestTlsStage(TlsInfo? agreed) : StreamStage
{
    public override TlsInfo? Tls => agreed;

    public override void Receive(Connection connection, ReadOnlySpan<byte> bytes)
    {
        if (IsUpgrading) connection.RefuseInput(CloseReason.HandshakeFailed);
        else connection.Deliver(bytes);
    }

    public override void Advance(Connection connection)
    {
        if (IsUpgrading) connection.Establish();
        if (connection.HasInputEnded) connection.DeliverEnd();
    }

    public override void Encode(Connection connection, ReadOnlySpan<byte> bytes) => Wire.Append(bytes, connection.Pool);
}
