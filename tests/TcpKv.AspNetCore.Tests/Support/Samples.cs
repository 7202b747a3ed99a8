using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using Microsoft.AspNetCore.Connections;

namespace TcpKv.AspNetCore.Tests.Support;

internal static class Samples
{
    private static readonly Lazy<X509Certificate2> MadeCertificate = new(MakeCertificate);

    public static X509Certificate2 Certificate => MadeCertificate.Value;

    public static SslClientAuthenticationOptions TrustingOurCertificate => new()
    {
        TargetHost = "localhost",
        CertificateChainPolicy = new() { TrustMode = X509ChainTrustMode.CustomRootTrust, RevocationMode = X509RevocationMode.NoCheck },
        RemoteCertificateValidationCallback = (_, shown, _, _) => Certificate.Equals(shown),
    };

    public static byte[] Bytes(int length, int seed = 1)
    {
        byte[] bytes = new byte[length];

        // A seeded Random is slow, so it makes only the first bytes. Each later byte is the sum of two earlier ones.
        new Random(seed).NextBytes(bytes.AsSpan(0, Math.Min(length, 127)));
        for (int index = 127; index < length; index++) bytes[index] = (byte)(bytes[index - 127] + bytes[index - 97]);
        return bytes;
    }

    public static string Digest(byte[] bytes)
    {
        var hash = default(HashCode);
        hash.AddBytes(bytes);
        return $"{bytes.Length}:{hash.ToHashCode():x}";
    }

    public static Task EchoAsync(ConnectionContext connection) => connection.Transport.Input.CopyToAsync(connection.Transport.Output);

    private static X509Certificate2 MakeCertificate()
    {
        using var key = ECDsa.Create(ECCurve.NamedCurves.nistP256);
        using X509Certificate2 made = new CertificateRequest("CN=localhost", key, HashAlgorithmName.SHA256)
            .CreateSelfSigned(DateTimeOffset.UtcNow.AddDays(-1), DateTimeOffset.UtcNow.AddDays(1));
        return X509CertificateLoader.LoadPkcs12(made.Export(X509ContentType.Pkcs12), password: null);
    }
}
