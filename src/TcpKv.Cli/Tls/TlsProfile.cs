using System.Diagnostics.CodeAnalysis;
using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using TcpKv.Client;

namespace TcpKv.Cli.Tls;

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

    public TlsClientOptions ToClientOptions(bool resumes = true)
    {
        (X509Certificate2 Own, X509Certificate2Collection Chain)? identity = LoadIdentity();
        return new TlsClientOptions
        {
            Authorities = LoadAuthorities(),
            ServerName = ServerName,
            ClientCertificate = identity?.Own,
            ClientCertificateChain = identity?.Chain,
            Configure = options =>
            {
                options.AllowTlsResume = resumes;
                if (Insecure)
                    AcceptAnyCertificate(options);
            },
        };
    }

    /// <exception cref="CryptographicException">The authorities can't be read.</exception>
    public X509Certificate2Collection? LoadAuthorities()
    {
        if (AuthoritiesPem is null)
            return null;

        X509Certificate2Collection authorities = [];
        authorities.ImportFromPem(AuthoritiesPem);
        return authorities.Count > 0 ? authorities : throw new CryptographicException("It holds no PEM certificate.");
    }

    /// <exception cref="CryptographicException">The certificate or its key can't be read.</exception>
    public (X509Certificate2 Own, X509Certificate2Collection Chain)? LoadIdentity()
    {
        if (CertificatePem is null && Pkcs12 is null)
            return null;

        X509Certificate2Collection chain = Pkcs12 is null ? [] : X509CertificateLoader.LoadPkcs12Collection(Pkcs12, Password);
        chain.ImportFromPem(CertificatePem);
        X509Certificate2 own = Pkcs12 is null
            ? LoadPemPair()
            : chain.FirstOrDefault(certificate => certificate.HasPrivateKey) ?? throw new CryptographicException("It holds no private key.");
        return (own, chain);
    }

    [SuppressMessage("Security", "CA5359", Justification = "That is what --TlsInsecure asks for.")]
    private static void AcceptAnyCertificate(SslClientAuthenticationOptions options) =>
        options.RemoteCertificateValidationCallback = (_, _, _, _) => true;

    private X509Certificate2 LoadPemPair()
    {
        using X509Certificate2 pair = Password is null
            ? X509Certificate2.CreateFromPem(CertificatePem, KeyPem)
            : X509Certificate2.CreateFromEncryptedPem(CertificatePem, KeyPem, Password);

        // Windows can't use a key from PEM until it has been through PKCS#12.
        return X509CertificateLoader.LoadPkcs12(pair.Export(X509ContentType.Pkcs12), password: null);
    }
}
