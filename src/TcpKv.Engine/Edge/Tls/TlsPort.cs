using System.Net.Security;
using System.Security.Authentication;
using System.Security.Cryptography.X509Certificates;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>Gives each handshake on a port its settings, from the certificates as they are now. It may read the disk.</summary>
internal sealed class TlsPort(TlsOptions options, EdgeLog log)
{
    // A client that resumes isn't asked for a certificate, so a port that needs one can't share sessions with ports that don't.
    // On Linux the runtime has one cache for each certificate and value of SslProtocols, and ignores this bit otherwise.
    // Where it doesn't keep them apart, such a client is refused for having no certificate.
    private static readonly SslProtocols SeparateSessions = OperatingSystem.IsLinux() ? (SslProtocols)(1 << 24) : default;

    private readonly List<SslApplicationProtocol>? _protocols =
        options.ApplicationProtocols.Count == 0 ? null : [.. options.ApplicationProtocols.Select(name => new SslApplicationProtocol(name))];

    public TlsOptions Options => options;

    /// <summary>
    /// Call it once for a handshake, and keep the result. <c>SslStream</c> asks again at every record that begins like a
    /// hello, as a retried hello and one in 256 encrypted ones of TLS 1.2 do, and fails if it then gets another callback.
    /// </summary>
    /// <param name="serverName">What the client asked for, if anything.</param>
    /// <param name="clientCheck">The caller must conclude it. Null if the port asks for no certificate.</param>
    /// <exception cref="AuthenticationException">The port has no certificate for that name.</exception>
    public SslServerAuthenticationOptions OptionsFor(string? serverName, out ClientCheck? clientCheck)
    {
        TlsCertificate? chosen = string.IsNullOrEmpty(serverName) ? null : SelectCertificate(serverName.ToLowerInvariant());
        TlsCertificate certificate = chosen ?? options.Certificate ?? throw new UnknownServerNameException();
        var settings = new SslServerAuthenticationOptions
        {
            ServerCertificateContext = certificate.Refresh(log),
            EnabledSslProtocols = SslProtocols.Tls12 | SslProtocols.Tls13 | (options.ClientAuthorities is null ? default : SeparateSessions),
            ApplicationProtocols = _protocols,
            AllowRenegotiation = false,
            AllowTlsResume = true,
            CertificateRevocationCheckMode = X509RevocationMode.NoCheck,
        };
        clientCheck = options.ClientAuthorities is { } authorities ? new ClientCheck(authorities.Refresh(log)) : null;
        if (clientCheck is null) ClientTrust.AcceptAnyClient(settings);
        else clientCheck.AddTo(settings);
        return settings;
    }

    /// <summary>What a handshake on this port settled. It has a client's certificate only if this port checked it.</summary>
    public TlsInfo Describe(SslStream stream) => new()
    {
        Protocol = stream.SslProtocol,
        CipherSuite = stream.NegotiatedCipherSuite,
        ServerName = stream.TargetHostName is { Length: > 0 } name ? name : null,
        ApplicationProtocol = stream.NegotiatedApplicationProtocol is { Protocol.IsEmpty: false } protocol ? protocol.ToString() : null,
        ClientCertificate = options.ClientAuthorities is null ? null : stream.RemoteCertificate as X509Certificate2,
    };

    /// <summary>Asks <see cref="TlsOptions.AdmitClient"/>, on the thread pool. The result is null if the client is admitted.</summary>
    public Task<HandshakeFailure?> AskApplicationAsync(TlsInfo client, CancellationToken closed) => Task.Run(async () =>
    {
        string who = client.ClientCertificate is { } certificate ? $"'{certificate.Subject}', serial number {certificate.SerialNumber}" : "the client";
        try
        {
            return await options.AdmitClient!(client, closed).ConfigureAwait(false)
                ? null
                : new HandshakeFailure(HandshakeFault.RefusedByApplication, $"AdmitClient refused {who}");
        }
        catch (Exception error)
        {
            if (error is not OperationCanceledException || !closed.IsCancellationRequested) log.CallbackThrew(nameof(options.AdmitClient), who, error);
            return new HandshakeFailure(HandshakeFault.RefusedByApplication, $"AdmitClient threw for {who}: {error.GetType().Name}: {error.Message}");
        }
    }, CancellationToken.None);

    /// <summary>Handshakes check the files too. This is so that a bad renewal is reported when no client comes.</summary>
    public void Refresh()
    {
        options.Certificate?.Refresh(log);
        options.ClientAuthorities?.Refresh(log);
    }

    public void Announce(string portName)
    {
        log.SpeaksTls(portName, options.ClientAuthorities is null ? "not asked for" : "required");
        Refresh();
        if (options.Certificate?.Current is { } current && (DateTime.Now < current.NotBefore || DateTime.Now > current.NotAfter))
            log.CertificateOutOfDate(current.Subject, current.NotBefore.ToUniversalTime(), current.NotAfter.ToUniversalTime());
    }

    private TlsCertificate? SelectCertificate(string serverName)
    {
        try
        {
            return options.SelectCertificate?.Invoke(serverName);
        }
        catch (Exception error)
        {
            log.CallbackThrew(nameof(options.SelectCertificate), $"'{serverName}'", error);
            throw;
        }
    }
}

internal sealed class UnknownServerNameException() : AuthenticationException("The port has no certificate for the name that was asked for.");
