using System.Net.Security;
using System.Security.Authentication;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Client;

/// <summary>Starts TLS on connections to one server, and puts a failure into words that say what to change.</summary>
internal sealed class TlsHandshake(TlsClientOptions options, string host)
{
    private const string AlternativeNamesOid = "2.5.29.17";

    private readonly string _serverName = options.ServerName ?? host;
    private readonly SslStreamCertificateContext? _clientCertificate = options.ClientCertificate is { } certificate
        ? SslStreamCertificateContext.Create(certificate, options.ClientCertificateChain, offline: true)
        : null;

    /// <summary>In TLS 1.3 a server judges the client's certificate after the handshake, so a refusal looks like any close.</summary>
    public string ClientCertificateHint => _clientCertificate is null ? " Does it need a client certificate?" : " Does it trust the client certificate?";

    /// <summary>Takes over the transport, and closes it if the handshake fails.</summary>
    /// <exception cref="AuthenticationException">The handshake failed.</exception>
    public async Task<SslStream> RunAsync(Stream transport, CancellationToken cancellationToken)
    {
        string? refusal = null;
        var stream = new SslStream(transport);
        try
        {
            SslClientAuthenticationOptions settings = CreateSettings();
            settings.RemoteCertificateValidationCallback = (_, certificate, chain, errors) =>
            {
                if (errors != SslPolicyErrors.None)
                    refusal = DescribeRefusal(settings.TargetHost ?? "", certificate, chain, errors);
                return errors == SslPolicyErrors.None;
            };
            options.Configure?.Invoke(settings);
            await stream.AuthenticateAsClientAsync(settings, cancellationToken).ConfigureAwait(false);
            return stream;
        }
        catch (Exception error)
        {
            await stream.DisposeAsync().ConfigureAwait(false);
            if (error is not (AuthenticationException or IOException))
                throw;

            string cause = error.GetBaseException().Message.TrimEnd('.');
            throw new AuthenticationException(
                refusal ?? $"the TLS handshake failed: {cause}. Is TLS on for that port?{ClientCertificateHint}", error);
        }
    }

    /// <summary>Every reason to refuse a certificate, as a clause that starts in lower case.</summary>
    private static string DescribeRefusal(string host, X509Certificate? certificate, X509Chain? chain, SslPolicyErrors errors)
    {
        if (certificate is not X509Certificate2 shown)
            return "the server showed no certificate";

        List<string> reasons = [];
        if (errors.HasFlag(SslPolicyErrors.RemoteCertificateNameMismatch))
            reasons.Add($"its name is {NamesOf(shown)}, not {host}");

        foreach (X509ChainElement link in chain?.ChainElements.AsEnumerable() ?? [])
            reasons.AddRange(link.ChainElementStatus.Select(status => DescribeStatus(link.Certificate, status)));

        if (reasons.Count == 0)
            reasons.Add(errors.ToString());

        // A certificate's names are the server's words, and end up in logs and on terminals.
        return PeerText.Printable($"the server's certificate was refused: {string.Join("; ", reasons.Distinct())}");
    }

    private static string DescribeStatus(X509Certificate2 certificate, X509ChainStatus fault) => fault.Status switch
    {
        X509ChainStatusFlags.UntrustedRoot or X509ChainStatusFlags.PartialChain =>
            $"its authority, '{certificate.Issuer}', is not trusted",
        X509ChainStatusFlags.NotTimeValid when certificate.NotBefore > DateTime.Now =>
            $"'{certificate.Subject}' is not valid before {certificate.NotBefore.ToUniversalTime():u}",
        X509ChainStatusFlags.NotTimeValid => $"'{certificate.Subject}' expired at {certificate.NotAfter.ToUniversalTime():u}",
        X509ChainStatusFlags.NotValidForUsage => "it is not meant for a TLS server",
        _ => $"'{certificate.Subject}': {fault.StatusInformation.Trim().TrimEnd('.')}",
    };

    private static string NamesOf(X509Certificate2 certificate)
    {
        if (certificate.Extensions[AlternativeNamesOid] is not X509SubjectAlternativeNameExtension names)
            return certificate.GetNameInfo(X509NameType.SimpleName, forIssuer: false);

        IEnumerable<string> addresses = names.EnumerateIPAddresses().Select(address => address.ToString());
        return string.Join(" or ", names.EnumerateDnsNames().Concat(addresses));
    }

    private SslClientAuthenticationOptions CreateSettings()
    {
        var settings = new SslClientAuthenticationOptions
        {
            TargetHost = _serverName,
            ClientCertificateContext = _clientCertificate,
            AllowRenegotiation = false,
        };
        if (options.Authorities is { } authorities)
        {
            settings.CertificateChainPolicy = new X509ChainPolicy
            {
                TrustMode = X509ChainTrustMode.CustomRootTrust,
                RevocationMode = X509RevocationMode.NoCheck,
                DisableCertificateDownloads = true,
            };
            settings.CertificateChainPolicy.CustomTrustStore.AddRange(authorities);
        }

        return settings;
    }
}
