using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using System.Text;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Engine.Tests.Edge;

public sealed class CertificateFileTests
{
    private static readonly TestAuthority Root = TestAuthority.Shared;
    private static readonly TestAuthority Issuer = new("Issuer", Root);
    private static readonly string First = Root.Root.ExportCertificatePem();
    private static readonly string Second = Issuer.Root.ExportCertificatePem();
    private static readonly string Own = Issuer.Localhost.ExportCertificatePem();
    private static readonly string Key = Issuer.Localhost.GetECDsaPrivateKey()!.ExportPkcs8PrivateKeyPem();

    [Fact]
    public void Files_joined_in_any_way_give_every_certificate()
    {
        byte[][] files =
        [
            Utf8(First + Second),
            Utf8($"\uFEFF{First}\n\uFEFF{Second}\n"),
            Utf8($"{First}\n{Second}".ReplaceLineEndings("\r\n") + "\u001a"),
            Utf8($"{First}\n{Second}".ReplaceLineEndings("\r")),
            Utf8($"  {First}\n{Second}".ReplaceLineEndings(" \n  ")),
            Utf8($"Bag Attributes\n# the FRONT-END CA\nsubject=CN = Zürich\n{First}\n\n# next\n{Second}"),
            [.. Utf8(First), .. Encoding.Unicode.GetBytes($"\uFEFF{Second}")],
            Encoding.BigEndianUnicode.GetBytes($"\uFEFF{First}\n{Second}"),
        ];

        Assert.All(files, bytes => Assert.Equal([Root.Root, Issuer.Root], CertificateFiles.LoadAuthorities(new("ca.pem", bytes), warn: Assert.Fail)));
    }

    [Fact]
    public void A_block_that_cannot_be_used_is_refused_by_name()
    {
        string[] damaged =
        [
            Second[..^40],
            Second[40..],
            Second[..100] + "\n" + First,
            Second.Remove(100, 8),
            Second.Insert(100, "!"),
            Second.Replace("-----", "\u2014\u2013", StringComparison.Ordinal),
            "# " + Second,
            Second.Replace("-----", " ----- ", StringComparison.Ordinal),
            Second.Replace("CERTIFICATE", "Certificate", StringComparison.Ordinal).Replace(' ', '\u00a0'),
            $"{Convert.ToBase64String(Issuer.Root.RawData)}\n{First}",
            Convert.ToBase64String(Utf8(Second)),
            PemEncoding.WriteString("CERTIFICATE", [.. Issuer.Root.RawData, .. Root.Root.RawData]),
            PemEncoding.WriteString("TRUSTED CERTIFICATE", Issuer.Root.RawData),
            PemEncoding.WriteString("X509 CRL", [1]),
        ];

        Assert.All(damaged, block => Assert.Contains(
            "ca.pem: block 2 (", Assert.Throws<IOException>(() => CertificateFiles.LoadAuthorities(new("ca.pem", Utf8($"{First}\n{block}")), Assert.Fail)).Message));
        Assert.Contains(
            "DER", Assert.Throws<IOException>(() => CertificateFiles.LoadAuthorities(new("ca.pem", [.. Utf8(First), .. Issuer.Root.RawData]), Assert.Fail)).Message);
    }

    [Fact]
    public void A_sound_block_with_no_use_is_named_in_the_log()
    {
        using var folder = new TempFolder();
        File.WriteAllText(folder.File("all.pem"), $"{PemEncoding.WriteString("DH PARAMETERS", [1])}\n{Own}{Key}{Second}");

        using var server = new ScriptServer(Contenders.EventLoop, listener: new() { Tls = new() { Certificate = TlsCertificate.FromFiles(folder.File("all.pem")) } });

        Assert.Equal((1, 1), (server.Log.Count("all.pem, block 1 (DH PARAMETERS, line 1) isn't used"), server.Log.Count("isn't used")));
    }

    [SkippableFact]
    public void A_pair_that_the_Tls_library_would_refuse_does_not_load()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "The limits are OpenSSL's.");
        using var folder = new TempFolder();
        using var weakKey = RSA.Create(512);
        var weak = new CertificateRequest("CN=localhost", weakKey, HashAlgorithmName.SHA256, RSASignaturePadding.Pkcs1);
        string weakCertificate = Root.Sign(weak, validDays: 5).ExportCertificatePem();
        File.WriteAllText(folder.File("weak.pem"), weakCertificate + weakKey.ExportPkcs8PrivateKeyPem());
        File.WriteAllText(folder.File("chain.pem"), Own + Second + weakCertificate + Key);
        using var key = ECDsa.Create(ECCurve.NamedCurves.nistP256);
        var cannotSign = new CertificateRequest("CN=localhost", key, HashAlgorithmName.SHA256);
        cannotSign.CertificateExtensions.Add(new X509KeyUsageExtension(X509KeyUsageFlags.KeyAgreement, critical: true));
        File.WriteAllText(folder.File("usage.pem"), Root.Sign(cannotSign, validDays: 5).ExportCertificatePem() + key.ExportPkcs8PrivateKeyPem());

        Assert.All(["weak.pem", "chain.pem", "usage.pem"], name =>
            Assert.Contains(name, Assert.Throws<IOException>(() => TlsCertificate.FromFiles(folder.File(name))).Message));
    }

    [Fact]
    public void A_chain_that_was_pasted_root_first_is_put_in_order()
    {
        CertificateWithChain loaded = CertificateFiles.LoadWithKey(new("chain.pem", Utf8(First + Second + Own)), new("key.pem", Utf8(Key)), null, Assert.Fail);

        Assert.Equal([Issuer.Localhost, Issuer.Root, Root.Root], loaded.Chain.Prepend(loaded.Certificate));
    }

    [SkippableFact]
    public void The_Tls_chain_is_sent_as_the_file_has_it()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Other systems' clients don't show what was sent.");
        using var folder = new TempFolder();
        X509Certificate2 unrelated = new TestAuthority("Old root").Root;
        File.WriteAllText(folder.File("all.pem"), Own + Second + unrelated.ExportCertificatePem() + First + Key);
        using var server = new ScriptServer(Contenders.EventLoop, listener: new() { Tls = new() { Certificate = TlsCertificate.FromFiles(folder.File("all.pem")) } });
        string[] sent = [];
        SslClientAuthenticationOptions client = Root.ClientOptions();
        client.RemoteCertificateValidationCallback = (_, _, chain, errors) =>
        {
            sent = [.. chain!.ChainPolicy.ExtraStore.Select(certificate => certificate.Subject)];
            return errors == SslPolicyErrors.None;
        };

        server.Connect().StartTls(client);

        Assert.Equal(["CN=Issuer", "CN=Old root", "CN=Test authority"], sent.Except(["CN=localhost"]));
    }

    [SkippableFact]
    public void Without_the_runtimes_private_field_the_Tls_chain_keeps_its_intermediates_and_the_rest_are_named()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Other systems build the chain in their own way.");
        List<string> warnings = [];
        CertificateWithChain given = new(Issuer.Localhost, [Issuer.Root, new TestAuthority("Old root").Root]);

        SslStreamCertificateContext context = CertificateContexts.Create(given, warnings.Add, trySetChain: (_, _) => false);

        Assert.Equal([Issuer.Root], context.IntermediateCertificates);
        Assert.Contains("CN=Old root", Assert.Single(warnings));
    }

    [SkippableFact]
    public void A_curve_that_only_some_Tls_clients_have_still_loads()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "The curves are OpenSSL's.");
        using var folder = new TempFolder();
        using var key = ECDsa.Create(ECCurve.CreateFromFriendlyName("secp256k1"));
        X509Certificate2 certificate = Root.Sign(new CertificateRequest("CN=localhost", key, HashAlgorithmName.SHA256), validDays: 5);
        File.WriteAllText(folder.File("rare.pem"), certificate.ExportCertificatePem() + key.ExportPkcs8PrivateKeyPem());

        Assert.Equal(certificate, TlsCertificate.FromFiles(folder.File("rare.pem")).Current);
    }

    private static byte[] Utf8(string text) => Encoding.UTF8.GetBytes(text);
}
