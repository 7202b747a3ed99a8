using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Cli;

/// <summary>
/// Whom a client trusts, and who it is. It holds what the files hold, so that it can travel as JSON to a load process on
/// another machine. That may be a private key: never put it in a report.
/// </summary>
internal sealed class TlsProfile
{
    /// <summary>Null for the system's authorities.</summary>
    public string? AuthoritiesPem { get; init; }

    public string? ServerName { get; init; }

    public string? CertificatePem { get; init; }

    public string? KeyPem { get; init; }

    public byte[]? Pkcs12 { get; init; }

    public string? Password { get; init; }

    public bool Insecure { get; init; }

    /// <summary>Options for any number of connections. A refused certificate fails the handshake with the reason.</summary>
    /// <param name="host">The name to verify unless <see cref="ServerName"/> is set. Null leaves it to the caller.</param>
    public SslClientAuthenticationOptions CreateOptions(string? host = null) => new()
    {
        TargetHost = ServerName ?? host,
        CertificateChainPolicy = LoadTrust(),
        ClientCertificateContext = LoadIdentity(),
        AllowRenegotiation = false,
        RemoteCertificateValidationCallback = (stream, certificate, chain, errors) =>
            Insecure || errors == SslPolicyErrors.None
                ? true
                : throw TlsTrouble.Refusal(((SslStream)stream).TargetHostName, certificate as X509Certificate2, chain, errors),
    };

    /// <exception cref="CryptographicException">The authorities can't be read.</exception>
    public X509ChainPolicy LoadTrust()
    {
        var policy = new X509ChainPolicy { RevocationMode = X509RevocationMode.NoCheck, DisableCertificateDownloads = true };
        if (AuthoritiesPem is not null || Insecure)
            policy.TrustMode = X509ChainTrustMode.CustomRootTrust;
        policy.CustomTrustStore.ImportFromPem(AuthoritiesPem);
        return AuthoritiesPem is not null && policy.CustomTrustStore.Count == 0
            ? throw new CryptographicException("It holds no PEM certificate.")
            : policy;
    }

    /// <exception cref="CryptographicException">The certificate or its key can't be read.</exception>
    public SslStreamCertificateContext? LoadIdentity()
    {
        if (CertificatePem is null && Pkcs12 is null)
            return null;

        X509Certificate2Collection chain = Pkcs12 is null ? [] : X509CertificateLoader.LoadPkcs12Collection(Pkcs12, Password);
        chain.ImportFromPem(CertificatePem);
        X509Certificate2 own = Pkcs12 is null
            ? LoadPemPair()
            : chain.FirstOrDefault(certificate => certificate.HasPrivateKey) ?? throw new CryptographicException("It holds no private key.");
        return SslStreamCertificateContext.Create(own, chain, offline: true);
    }

    private X509Certificate2 LoadPemPair()
    {
        using X509Certificate2 pair = Password is null
            ? X509Certificate2.CreateFromPem(CertificatePem, KeyPem)
            : X509Certificate2.CreateFromEncryptedPem(CertificatePem, KeyPem, Password);

        // Windows can't use a key from PEM until it has been through PKCS#12.
        return X509CertificateLoader.LoadPkcs12(pair.Export(X509ContentType.Pkcs12), password: null);
    }
}
