namespace TcpKv.Engine.Edge;

/// <summary>Why a connection never got as far as its handler.</summary>
internal enum HandshakeFault
{
    ProxyHeader,

    /// <summary>The first bytes weren't TLS at all.</summary>
    NotTls,

    /// <summary>No version, cipher or ALPN name was agreed, or the client refused our certificate.</summary>
    Negotiation,
    ServerName,
    ClientCertificate,
    Timeout,

    /// <summary>The peer left in the middle.</summary>
    Abandoned,
}
