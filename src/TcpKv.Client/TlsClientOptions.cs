using System.Net.Security;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Client;

/// <summary>
/// How a client speaks TLS. With nothing set, the server's certificate must come from an authority that the system
/// trusts, and name the host in the server's address. The certificates stay yours to dispose, after the client.
/// </summary>
public sealed class TlsClientOptions
{
    /// <summary>The only authorities to trust, in place of the system's. A self-signed certificate is its own.</summary>
    public X509Certificate2Collection? Authorities { get; init; }

    /// <summary>The certificate, with its private key, to show a server that asks for one.</summary>
    public X509Certificate2? ClientCertificate
    {
        get;
        init => field = value is { HasPrivateKey: false }
            ? throw new ArgumentException("The client certificate has no private key.", nameof(ClientCertificate))
            : value;
    }

    /// <summary>The intermediate certificates to send along with <see cref="ClientCertificate"/>.</summary>
    public X509Certificate2Collection? ClientCertificateChain { get; init; }

    /// <summary>The name that the server's certificate must have, if that isn't <see cref="ServerAddress.Host"/>.</summary>
    public string? ServerName { get; init; }

    /// <summary>Runs before each handshake and has the last word: to check revocation, say, or to show a renewed certificate.</summary>
    public Action<SslClientAuthenticationOptions>? Configure { get; init; }
}
