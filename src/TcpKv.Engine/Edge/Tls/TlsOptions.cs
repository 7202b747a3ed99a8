using System.Text;

namespace TcpKv.Engine;

/// <summary>How a port speaks TLS: versions 1.2 and 1.3, with sessions that resume, and no renegotiation.</summary>
public sealed record TlsOptions
{
    private const int MaxProtocolBytes = 255;

    /// <summary>What the port shows, unless <see cref="SelectCertificate"/> gives another.</summary>
    public TlsCertificate? Certificate { get; init; }

    /// <summary>
    /// Chooses by the server name that the client asks for, given in lower case. Null means <see cref="Certificate"/>, and
    /// without that the client is refused. It is called away from the loops, by several threads at once, and must not
    /// block: all handshakes share those few threads.
    /// </summary>
    public Func<string, TlsCertificate?>? SelectCertificate { get; init; }

    /// <summary>The ALPN names that the port speaks, best first. A client that offers only others is refused.</summary>
    public IReadOnlyList<string> ApplicationProtocols { get; init; } = [];

    /// <summary>If given, a client must show a certificate from one of these.</summary>
    public TlsAuthorities? ClientAuthorities { get; init; }

    /// <summary>
    /// Has the last word on each client that has passed the handshake, resumed or not: to consult a list of revoked serial
    /// numbers, say. False closes the connection before any handler is made. So does an exception, which is logged as an error.
    /// It runs on the thread pool, within <see cref="TcpServerOptions.HandshakeTimeoutSeconds"/>, and the token is cancelled
    /// if the connection closes first.
    /// </summary>
    public Func<TlsInfo, CancellationToken, ValueTask<bool>>? AdmitClient { get; init; }

    internal void Validate()
    {
        OptionRule.Require(Certificate is not null || SelectCertificate is not null, "Tls", "given a Certificate, or SelectCertificate");
        OptionRule.Require(
            ApplicationProtocols?.All(name => name is not null && Encoding.UTF8.GetByteCount(name) is > 0 and <= MaxProtocolBytes) ?? false,
            nameof(ApplicationProtocols),
            $"names of 1 to {MaxProtocolBytes} bytes");
    }
}
