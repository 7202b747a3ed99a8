using System.Net.Security;
using System.Security.Authentication;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine;

/// <summary>What a connection's TLS handshake settled. A test can make one of its own.</summary>
public sealed record TlsInfo
{
    /// <summary>The version of TLS.</summary>
    public SslProtocols Protocol { get; init; }

    /// <summary>The cipher suite.</summary>
    public TlsCipherSuite CipherSuite { get; init; }

    /// <summary>The name that the client asked for, or null if it gave none.</summary>
    public string? ServerName { get; init; }

    /// <summary>The one of <see cref="TlsOptions.ApplicationProtocols"/> that was agreed, or null.</summary>
    public string? ApplicationProtocol { get; init; }

    /// <summary>Who the client is, checked against <see cref="TlsOptions.ClientAuthorities"/>. Null on a port that has none.</summary>
    public X509Certificate2? ClientCertificate { get; init; }
}
