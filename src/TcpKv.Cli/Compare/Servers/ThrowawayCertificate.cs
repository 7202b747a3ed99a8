using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using TcpKv.Cli.Tls;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Cli.Compare;

/// <summary>A self-signed ECDSA P-256 certificate for one comparison, in a folder that only this user can read.</summary>
internal sealed class ThrowawayCertificate : IDisposable
{
    private const string Name = "localhost";

    private readonly DirectoryInfo _folder = Directory.CreateTempSubdirectory("tcpkv-");

    public ThrowawayCertificate()
    {
        using var key = ECDsa.Create(ECCurve.NamedCurves.nistP256);
        var request = new CertificateRequest($"CN={Name}", key, HashAlgorithmName.SHA256);
        var names = new SubjectAlternativeNameBuilder();
        names.AddDnsName(Name);
        request.CertificateExtensions.Add(names.Build());
        using X509Certificate2 certificate = request.CreateSelfSigned(DateTimeOffset.UtcNow.AddDays(-1), DateTimeOffset.UtcNow.AddDays(30));

        CertificateFile = Save("certificate.pem", certificate.ExportCertificatePem());
        KeyFile = Save("key.pem", key.ExportPkcs8PrivateKeyPem());
        Trust = new TlsProfile { Authorities = LoadedFile.Read(CertificateFile), ServerName = Name };
    }

    public TlsProfile Trust { get; }

    public string CertificateFile { get; }

    public string KeyFile { get; }

    public string[] ServerOptions => ["--TlsCertificate", CertificateFile, "--TlsKey", KeyFile];

    public void Dispose() => _folder.Delete(recursive: true);

    private string Save(string name, string text)
    {
        string path = Path.Combine(_folder.FullName, name);
        File.WriteAllText(path, text);
        return path;
    }
}
