using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>A certificate with its key, and the others to send after it, in their order.</summary>
internal sealed record CertificateWithChain(X509Certificate2 Certificate, X509Certificate2Collection Chain);

/// <summary>
/// Turns PEM, DER and PKCS#12 files into certificates, for servers and for the tool. Every failure is an
/// <see cref="IOException"/> that names the file. A sound block that has no use is named to <c>warn</c>.
/// </summary>
internal static class CertificateFiles
{
    public static CertificateWithChain LoadWithKey(LoadedFile certificate, LoadedFile? key, LoadedFile? passwordFile, Action<string> warn)
    {
        string? password = passwordFile?.ToPassword();
        try
        {
            List<PemBlock> blocks = PemFile.ReadBlocks(certificate);
            return key is null && blocks.Count == 0 ? LoadPkcs12(certificate, password) : LoadPem(certificate, blocks, key, password, warn);
        }
        catch (Exception error) when (error is CryptographicException or NotSupportedException or ArgumentException)
        {
            throw certificate.Unusable(error.Message, error);
        }
    }

    public static X509Certificate2Collection LoadAuthorities(LoadedFile file, Action<string> warn)
    {
        List<PemBlock> blocks = PemFile.ReadBlocks(file);
        X509Certificate2Collection authorities = ReadCertificates(file, blocks);
        ReportUnused(blocks.Where(block => !block.IsCertificate), warn);
        return authorities;
    }

    /// <summary>For certificates that come in no order that could be sent: each one's issuer follows it, and then come the rest.</summary>
    public static CertificateWithChain InIssuingOrder(X509Certificate2 certificate, IEnumerable<X509Certificate2> others)
    {
        List<X509Certificate2> left = [.. others.Where(other => !other.IsSameAs(certificate))];
        X509Certificate2Collection chain = [];
        for (X509Certificate2 last = certificate; left.FindIndex(other => last.NamesAsIssuer(other)) is var index and >= 0; left.RemoveAt(index))
            chain.Add(last = left[index]);

        return new CertificateWithChain(certificate, [.. chain, .. left]);
    }

    private static X509Certificate2Collection ReadCertificates(LoadedFile file, List<PemBlock> blocks)
    {
        if (blocks.Count == 0) return [Decode(file, file.Bytes, "it isn't one certificate in DER form, nor PEM. (A PKCS#12 file holds its own key, and takes no key file.)")];
        if (!blocks.Exists(block => block.IsCertificate)) throw file.Unusable($"it has no CERTIFICATE block, only {string.Join(", ", blocks)}.");

        return [.. blocks.Where(block => block.IsCertificate).Select(block => Decode(file, block.Data, $"{block} isn't one whole certificate."))];
    }

    private static X509Certificate2 Decode(LoadedFile file, byte[] der, string otherwise)
    {
        try
        {
            // The platform stops after the first of several.
            X509Certificate2 certificate = X509CertificateLoader.LoadCertificate(der);
            return certificate.RawDataMemory.Length == der.Length ? certificate : throw file.Unusable(otherwise);
        }
        catch (CryptographicException error)
        {
            throw file.Unusable(otherwise, error);
        }
    }

    private static CertificateWithChain LoadPem(LoadedFile file, List<PemBlock> blocks, LoadedFile? keyFile, string? password, Action<string> warn)
    {
        X509Certificate2Collection all = ReadCertificates(file, blocks);
        List<PemBlock> keyBlocks = keyFile is null ? blocks : PemFile.ReadBlocks(keyFile);
        List<PemBlock> keys = keyBlocks.FindAll(block => block.IsPrivateKey);
        string keyPath = (keyFile ?? file).Path;
        if (keys.Count == 0) throw file.Unusable($"{keyPath} holds no private key in PEM form. Name the file that does.");
        if (password is null && keys.TrueForAll(key => key.IsEncryptedKey))
            throw file.Unusable($"the key in {keyPath} is encrypted, and no password file is given.");

        // People also paste a chain together root first, so the key says which certificate is the first.
        string? failure = null;
        foreach ((X509Certificate2 candidate, PemBlock key) in all.SelectMany(_ => keys, (candidate, key) => (candidate, key)))
        {
            if (TryJoin(candidate, key, password, ref failure) is not { } own) continue;

            byte[][] used = [key.Data, .. all.Select(certificate => certificate.RawData)];
            ReportUnused(blocks.Union(keyBlocks).Where(block => !used.Any(data => data.SequenceEqual(block.Data))), warn);
            return candidate == all[0] ? new CertificateWithChain(own, [.. all.Where(other => !other.IsSameAs(own))]) : InIssuingOrder(own, all);
        }
        string orPassword = keys.Exists(key => key.IsEncryptedKey) ? ", or the password is wrong" : "";
        throw file.Unusable($"the key in {keyPath} isn't its key, or is neither RSA nor ECDSA{orPassword}. ({failure})");
    }

    private static X509Certificate2? TryJoin(X509Certificate2 certificate, PemBlock key, string? password, ref string? failure)
    {
        try
        {
            string pem = certificate.ExportCertificatePem();
            return UsableBySChannel(key.IsEncryptedKey
                ? X509Certificate2.CreateFromEncryptedPem(pem, key.ToPem(), password)
                : X509Certificate2.CreateFromPem(pem, key.ToPem()));
        }
        catch (Exception error) when (error is CryptographicException or ArgumentException)
        {
            failure ??= error.Message;
            return null;
        }
    }

    private static void ReportUnused(IEnumerable<PemBlock> blocks, Action<string> warn)
    {
        foreach (PemBlock block in blocks)
        {
            // Going on without these would admit a revoked client, or refuse a good one.
            if (block.Label == "X509 CRL") throw block.File.Unusable($"{block} lists revoked certificates, and revocation isn't checked. Remove it.");
            if (block.Label is "PKCS7" or "CMS" or "TRUSTED CERTIFICATE")
                throw block.File.Unusable($"{block} holds certificates in a form that isn't read. Convert it to CERTIFICATE blocks.");

            // OpenSSL writes these in front of a key, which repeats them.
            if (block.Label != "EC PARAMETERS") warn($"In {block.File.Path}, {block} isn't used.");
        }
    }

    private static CertificateWithChain LoadPkcs12(LoadedFile file, string? password)
    {
        X509Certificate2Collection all;
        try
        {
            all = X509CertificateLoader.LoadPkcs12Collection(file.Bytes, password);
        }
        catch (CryptographicException error)
        {
            string orPassword = password is null ? "without a password file" : "with the password given";
            throw file.Unusable($"it isn't PEM, nor PKCS#12 that opens {orPassword}. ({error.Message})", error);
        }
        return InIssuingOrder(all.FirstOrDefault(one => one.HasPrivateKey) ?? throw file.Unusable("it holds no private key."), all);
    }

    // Windows can't use a key that exists only in this process's memory, as one from PEM does.
    private static X509Certificate2 UsableBySChannel(X509Certificate2 certificate)
    {
        if (!OperatingSystem.IsWindows()) return certificate;

        using (certificate) return X509CertificateLoader.LoadPkcs12(certificate.Export(X509ContentType.Pkcs12), password: null);
    }
}
