using System.Net.Security;
using System.Security.Cryptography.X509Certificates;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Engine;

/// <summary>A server's certificate, with its key and chain. Make it once: ports and servers can share it.</summary>
public sealed class TlsCertificate
{
    private readonly SslStreamCertificateContext? _fixed;
    private readonly RenewingFiles<SslStreamCertificateContext>? _files;

    /// <summary>Uses a certificate that the program already has, and must not dispose while the server runs.</summary>
    /// <param name="certificate">It must have its private key.</param>
    /// <param name="chain">The intermediate authorities to send with it. Nothing is fetched from the network.</param>
    public TlsCertificate(X509Certificate2 certificate, X509Certificate2Collection? chain = null)
    {
        ArgumentNullException.ThrowIfNull(certificate);
        if (!certificate.HasPrivateKey) throw new ArgumentException("The certificate has no private key.", nameof(certificate));

        _fixed = CertificateContexts.Create(CertificateFiles.InIssuingOrder(certificate, chain ?? []), warn: _ => { });
    }

    private TlsCertificate(RenewingFiles<SslStreamCertificateContext> files) => _files = files;

    /// <summary>The certificate that was loaded last.</summary>
    public X509Certificate2 Current => (_fixed ?? _files!.Value).TargetCertificate;

    /// <summary>
    /// Loads files now, and again within seconds of their changing. Open connections go on, and files that don't load
    /// then leave the working certificate in place, with a warning in the server's log.
    /// </summary>
    /// <param name="certificateFile">PEM, with its chain, which is sent as it is; or PKCS#12.</param>
    /// <param name="keyFile">The private key in PEM, unless the first file holds it.</param>
    /// <param name="passwordFile">Holds the password of the PKCS#12 file, or of an encrypted key.</param>
    /// <exception cref="IOException">A file can't be read or used. The message names it, and says why.</exception>
    public static TlsCertificate FromFiles(string certificateFile, string? keyFile = null, string? passwordFile = null)
    {
        ArgumentNullException.ThrowIfNull(certificateFile);
        string[] paths = [.. new[] { certificateFile, keyFile, passwordFile }.OfType<string>()];
        return new TlsCertificate(new RenewingFiles<SslStreamCertificateContext>(paths, (files, warn) =>
            CertificateContexts.Load(files[0], keyFile is null ? null : files[1], passwordFile is null ? null : files[^1], warn)));
    }

    internal SslStreamCertificateContext Refresh(EdgeLog log) => _fixed ?? _files!.Refresh(log);
}
