using System.Net.Security;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Tls;

/// <summary>A file's bytes, with the path that an error names.</summary>
internal readonly record struct LoadedFile(string Path, byte[] Bytes)
{
    public string Text
    {
        get
        {
            using var reader = new StreamReader(new MemoryStream(Bytes));
            return reader.ReadToEnd();
        }
    }
}

/// <summary>Turns PEM and PKCS#12 files into certificates. Every failure is an <see cref="IOException"/> that names the file.</summary>
internal static class CertificateFiles
{
    private const string PemStart = "-----BEGIN ";

    public static SslStreamCertificateContext LoadServer(LoadedFile certificate, LoadedFile? key, LoadedFile? passwordFile)
    {
        // An editor or echo adds the line's end. Spaces may be part of a password.
        string? password = passwordFile?.Text.TrimEnd('\r', '\n');
        try
        {
            return key is not null || certificate.Text.Contains(PemStart, StringComparison.Ordinal)
                ? LoadPem(certificate, key ?? certificate, password)
                : LoadPkcs12(certificate, password);
        }
        catch (Exception error) when (error is CryptographicException or NotSupportedException or ArgumentException)
        {
            throw Unusable(certificate, error.Message, error);
        }
    }

    public static X509Certificate2Collection LoadCertificates(LoadedFile file)
    {
        try
        {
            var certificates = new X509Certificate2Collection();
            string text = file.Text;
            if (text.Contains(PemStart, StringComparison.Ordinal)) certificates.ImportFromPem(text);
            else certificates.Add(X509CertificateLoader.LoadCertificate(file.Bytes));

            return certificates.Count > 0 ? certificates : throw Unusable(file, "it has no whole BEGIN CERTIFICATE block.");
        }
        catch (CryptographicException error)
        {
            throw Unusable(file, "it isn't a certificate in PEM or DER form. (A PKCS#12 file holds its own key, and takes no key file.)", error);
        }
    }

    public static SslStreamCertificateContext CreateContext(X509Certificate2 certificate, X509Certificate2Collection? chain) =>
        SslStreamCertificateContext.Create(certificate, chain, offline: true);

    private static SslStreamCertificateContext LoadPem(LoadedFile certificateFile, LoadedFile keyFile, string? password)
    {
        X509Certificate2Collection chain = LoadCertificates(certificateFile);
        string key = keyFile.Text;
        bool isEncrypted = key.Contains("BEGIN ENCRYPTED PRIVATE KEY", StringComparison.Ordinal);
        if (!key.Contains("PRIVATE KEY-----", StringComparison.Ordinal))
            throw Unusable(certificateFile, $"{keyFile.Path} holds no private key in PEM form. Name the file that does.");
        if (key.Contains("Proc-Type: 4,ENCRYPTED", StringComparison.Ordinal))
            throw Unusable(certificateFile, $"the key in {keyFile.Path} is encrypted in OpenSSL's old way. Convert it with: openssl pkcs8 -topk8");
        if (isEncrypted && password is null)
            throw Unusable(certificateFile, $"the key in {keyFile.Path} is encrypted, and no password file is given.");

        // People also paste a chain together root first, so the key says which one is the server's.
        Exception? failure = null;
        foreach (X509Certificate2 candidate in chain)
        {
            X509Certificate2 withKey;
            try
            {
                string pem = candidate.ExportCertificatePem();
                withKey = isEncrypted ? X509Certificate2.CreateFromEncryptedPem(pem, key, password) : X509Certificate2.CreateFromPem(pem, key);
            }
            catch (Exception error) when (error is CryptographicException or ArgumentException)
            {
                failure ??= error;
                continue;
            }
            return CreateContext(UsableBySChannel(withKey), chain);
        }
        string orPassword = isEncrypted ? ", or the password is wrong" : "";
        throw Unusable(certificateFile, $"the key in {keyFile.Path} isn't its key{orPassword}. ({failure!.Message})", failure);
    }

    private static SslStreamCertificateContext LoadPkcs12(LoadedFile file, string? password)
    {
        X509Certificate2Collection all;
        try
        {
            all = X509CertificateLoader.LoadPkcs12Collection(file.Bytes, password);
        }
        catch (CryptographicException error)
        {
            string orPassword = password is null ? "without a password file" : "with the password given";
            throw Unusable(file, $"it isn't PEM, nor PKCS#12 that opens {orPassword}. ({error.Message})", error);
        }
        return CreateContext(all.FirstOrDefault(one => one.HasPrivateKey) ?? throw Unusable(file, "it holds no private key."), all);
    }

    // Windows can't use a key that exists only in this process's memory, as one from PEM does.
    private static X509Certificate2 UsableBySChannel(X509Certificate2 certificate)
    {
        if (!OperatingSystem.IsWindows()) return certificate;

        using (certificate) return X509CertificateLoader.LoadPkcs12(certificate.Export(X509ContentType.Pkcs12), password: null);
    }

    private static IOException Unusable(LoadedFile file, string cause, Exception? inner = null) =>
        new($"Can't use the certificate file {file.Path}: {(file.Bytes.Length == 0 ? "it is empty." : cause)}", inner);
}
