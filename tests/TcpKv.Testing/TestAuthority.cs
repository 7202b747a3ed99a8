using System.Net;
using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Testing;

/// <summary>A certificate authority that lives as long as the tests do.</summary>
public sealed class TestAuthority
{
    private static readonly DateTimeOffset From = DateTimeOffset.UtcNow.AddDays(-2);

    /// <summary>A root, or an intermediate authority under <paramref name="parent"/>.</summary>
    public TestAuthority(string name = "Test authority", TestAuthority? parent = null, int validDays = 10)
    {
        using var key = ECDsa.Create(ECCurve.NamedCurves.nistP256);
        var request = new CertificateRequest($"CN={name}", key, HashAlgorithmName.SHA256);
        request.CertificateExtensions.Add(X509BasicConstraintsExtension.CreateForCertificateAuthority());
        Root = parent is null ? request.CreateSelfSigned(From, From.AddDays(validDays)) : parent.Sign(request, validDays).CopyWithPrivateKey(key);
        Localhost = Issue("localhost");
    }

    public static TestAuthority Shared { get; } = new();

    /// <summary>Its own certificate, a root or not.</summary>
    public X509Certificate2 Root { get; }

    public X509Certificate2 Localhost { get; }

    /// <summary>Writes NAME.pem and NAME.key, and returns their paths.</summary>
    public static (string Certificate, string Key) Save(X509Certificate2 certificate, TempFolder folder, string name)
    {
        (string Certificate, string Key) paths = (folder.File($"{name}.pem"), folder.File($"{name}.key"));
        using ECDsa key = certificate.GetECDsaPrivateKey()!;
        File.WriteAllText(paths.Key, key.ExportPkcs8PrivateKeyPem());
        File.WriteAllText(paths.Certificate, certificate.ExportCertificatePem());
        return paths;
    }

    /// <summary>A certificate, with its key, for a server or a client. The one for localhost also names 127.0.0.1.</summary>
    public X509Certificate2 Issue(string name, int validDays = 5, X509Extension? extension = null)
    {
        using var key = ECDsa.Create(ECCurve.NamedCurves.nistP256);
        var request = new CertificateRequest($"CN={name}", key, HashAlgorithmName.SHA256);
        var names = new SubjectAlternativeNameBuilder();
        names.AddDnsName(name);
        if (name == "localhost")
            names.AddIpAddress(IPAddress.Loopback);
        request.CertificateExtensions.Add(names.Build());
        if (extension is not null)
            request.CertificateExtensions.Add(extension);
        using X509Certificate2 issued = Sign(request, validDays);
        using X509Certificate2 withKey = issued.CopyWithPrivateKey(key);
        return X509CertificateLoader.LoadPkcs12(withKey.Export(X509ContentType.Pkcs12), password: null, X509KeyStorageFlags.Exportable);
    }

    public string SaveRoot(TempFolder folder) => Save(Root, folder, "authority").Certificate;

    /// <summary>The server's options for TLS with the certificate for localhost.</summary>
    public string[] ServerOptions(TempFolder folder)
    {
        (string certificate, string key) = Save(Localhost, folder, "server");
        return ["--TlsCertificate", certificate, "--TlsKey", key];
    }

    public SslClientAuthenticationOptions ClientOptions(string serverName = "localhost", X509Certificate2? own = null, params X509Certificate2[] chain)
    {
        var trust = new X509ChainPolicy { TrustMode = X509ChainTrustMode.CustomRootTrust, RevocationMode = X509RevocationMode.NoCheck };
        trust.CustomTrustStore.Add(Root);
        return new SslClientAuthenticationOptions
        {
            TargetHost = serverName,
            CertificateChainPolicy = trust,
            ClientCertificateContext = own is null ? null : SslStreamCertificateContext.Create(own, [.. chain], offline: true),
        };
    }

    /// <summary>Signs whatever it is asked to, even for longer than it lives itself.</summary>
    public X509Certificate2 Sign(CertificateRequest request, int validDays)
    {
        using ECDsa key = Root.GetECDsaPrivateKey()!;
        return request.Create(Root.SubjectName, X509SignatureGenerator.CreateForECDsa(key), From, From.AddDays(validDays), RandomNumberGenerator.GetBytes(8));
    }
}
