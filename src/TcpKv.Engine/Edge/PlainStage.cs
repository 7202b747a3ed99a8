using System.Diagnostics;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Edge;

/// <summary>Only remembers who the client is. Bytes go past it.</summary>
internal sealed class PlainStage : StreamStage
{
    public PlainStage(TlsInfo? tls = null)
    {
        IsTransparent = true;
        Tls = tls;
    }

    /// <summary>For a model that speaks TLS by itself.</summary>
    public override TlsInfo? Tls { get; }

    public override void Receive(Connection connection, ReadOnlySpan<byte> bytes) => connection.Deliver(bytes);

    public override void Advance(Connection connection) => throw new UnreachableException();

    public override void Encode(Connection connection, ReadOnlySpan<byte> bytes) => throw new UnreachableException();
}
