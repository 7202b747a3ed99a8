using System.Net;
using System.Net.Security;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Certificates;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>What <see cref="KestrelEdge"/> has learnt of a connection, kept among its features.</summary>
internal sealed class KestrelClient
{
    public IPEndPoint? EndPoint { get; set; }

    public ProxyInfo? Proxy { get; set; }

    public SslServerAuthenticationOptions? TlsOptions { get; set; }

    public ClientCheck? CertificateCheck { get; set; }

    public HandshakePermit? Permit { get; set; }

    public AddressLimit? CountedIn { get; set; }

    /// <summary>Below TLS, so that it counts what the socket is given. Null on a plain port.</summary>
    public CountingWriter? Wire { get; set; }

    /// <summary>Runs out with the time for the handshake.</summary>
    public CancellationTokenSource? HandshakeClock { get; set; }

    /// <summary>What to count if the connection ends before it is established.</summary>
    public HandshakeFailure Failure { get; set; } = new(HandshakeFault.Abandoned);

    public bool IsEstablished { get; set; }

    /// <summary>Whether an engine's connection has taken over counting it, against MaxConnections and the limit on its address.</summary>
    public bool IsHandedOver { get; set; }
}
