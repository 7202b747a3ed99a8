using System.Net.Security;
using System.Security.Authentication;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>Gives each handshake on a port its settings, from the certificates as they are now. It may read the disk.</summary>
internal sealed class TlsPort(TlsOptions options, EdgeLog log)
{
    private readonly List<SslApplicationProtocol>? _protocols =
        options.ApplicationProtocols.Count == 0 ? null : [.. options.ApplicationProtocols.Select(name => new SslApplicationProtocol(name))];

    public TlsOptions Options => options;

    /// <param name="serverName">What the client asked for, if anything.</param>
    /// <param name="onClientRefused">Called if the client's certificate is missing or not trusted.</param>
    /// <exception cref="AuthenticationException">The port has no certificate for that name.</exception>
    public SslServerAuthenticationOptions OptionsFor(string? serverName, Action onClientRefused)
    {
        TlsCertificate? chosen = string.IsNullOrEmpty(serverName) ? null : options.SelectCertificate?.Invoke(serverName.ToLowerInvariant());
        TlsCertificate certificate = chosen ?? options.Certificate ?? throw new UnknownServerNameException();
        var settings = new SslServerAuthenticationOptions
        {
            ServerCertificateContext = certificate.Refresh(log),
            EnabledSslProtocols = SslProtocols.Tls12 | SslProtocols.Tls13,
            ApplicationProtocols = _protocols,
            AllowRenegotiation = false,
            AllowTlsResume = true,
            CertificateRevocationCheckMode = X509RevocationMode.NoCheck,
        };
        options.ClientAuthorities?.Refresh(log).Require(settings, onClientRefused);
        return settings;
    }

    /// <summary>Handshakes look at the files too. This is so that a bad renewal is reported when no client comes.</summary>
    public void Refresh()
    {
        options.Certificate?.Refresh(log);
        options.ClientAuthorities?.Refresh(log);
    }

    public void Announce(string portName)
    {
        log.SpeaksTls(portName, options.ClientAuthorities is null ? "not asked for" : "required");
        if (options.Certificate?.Current is { } current && (DateTime.Now < current.NotBefore || DateTime.Now > current.NotAfter))
            log.CertificateOutOfDate(current.Subject, current.NotBefore.ToUniversalTime(), current.NotAfter.ToUniversalTime());
    }
}

internal sealed class UnknownServerNameException() : AuthenticationException("The port has no certificate for the name that was asked for.");
