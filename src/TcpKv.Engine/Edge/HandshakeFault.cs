namespace TcpKv.Engine.Edge;

/// <summary>Why a connection never got as far as its handler. The names, in snake case, are a metric's tags.</summary>
internal enum HandshakeFault
{
    ProxyHeader,

    /// <summary>The first bytes weren't TLS at all.</summary>
    NotTls,

    /// <summary>No version, cipher or ALPN name was agreed, or the client refused our certificate.</summary>
    Negotiation,
    ServerName,
    ClientCertificateMissing,
    ClientCertificateUnknownAuthority,
    ClientCertificateExpired,
    ClientCertificateNotYetValid,
    ClientCertificateKeyUsage,

    /// <summary>Its chain breaks another rule, such as a constraint on names or on its length.</summary>
    ClientCertificateInvalid,

    /// <summary><see cref="TlsOptions.AdmitClient"/> said no, or threw.</summary>
    RefusedByApplication,
    HelloTooLarge,

    /// <summary>It kept memory that other handshakes were waiting for.</summary>
    Stalled,
    Timeout,

    /// <summary>The peer left in the middle.</summary>
    Abandoned,
}

/// <summary>A fault, and what the log says about it, which may quote the peer.</summary>
internal sealed record HandshakeFailure(HandshakeFault Fault, string? Detail = null);
