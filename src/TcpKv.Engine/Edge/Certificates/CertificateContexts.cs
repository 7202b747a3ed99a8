using System.Collections.ObjectModel;
using System.Net.Security;
using System.Runtime.CompilerServices;
using System.Security.Authentication;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>Makes what <c>SslStream</c> takes for a server's certificate, so that the chain is sent as it was given.</summary>
internal static class CertificateContexts
{
    /// <exception cref="IOException">The files can't be used. The message names one.</exception>
    public static SslStreamCertificateContext Load(LoadedFile certificate, LoadedFile? key, LoadedFile? passwordFile, Action<string> warn)
    {
        try
        {
            SslStreamCertificateContext context = Create(CertificateFiles.LoadWithKey(certificate, key, passwordFile, warn), warn);
            if (OperatingSystem.IsLinux()) TrialHandshake.Run(context);
            return context;
        }
        catch (Exception error) when (error is CryptographicException or NotSupportedException or AuthenticationException)
        {
            throw certificate.Unusable($"this system's TLS library doesn't take it. ({error.GetBaseException().Message})", error);
        }
    }

    /// <summary>With <paramref name="trySetChain"/>, a test can stand in for a runtime that lacks the private field.</summary>
    public static SslStreamCertificateContext Create(
        CertificateWithChain given, Action<string> warn, Func<SslStreamCertificateContext, X509Certificate2Collection, bool>? trySetChain = null)
    {
        // The platform builds a chain of its own. Given no roots, it at least keeps a cross-signed certificate, which old
        // devices need. It has no public way to send a root, or a certificate that is on no path to one.
        var noRoots = SslCertificateTrust.CreateForX509Collection([]);
        var context = SslStreamCertificateContext.Create(given.Certificate, given.Chain, offline: true, noRoots);
        if (OperatingSystem.IsWindows() || !(trySetChain ?? TrySetChain)(context, given.Chain))
        {
            foreach (X509Certificate2 dropped in given.Chain.Where(one => !context.IntermediateCertificates.Any(one.IsSameAs)))
                warn($"This system doesn't send the certificate of {dropped.Subject} with that of {given.Certificate.Subject}.");
        }
        return context;
    }

    private static bool TrySetChain(SslStreamCertificateContext context, X509Certificate2Collection chain)
    {
        try
        {
            // Copies, since the caller may dispose its own.
            ChainOf(context) = new([.. chain.Select(one => X509CertificateLoader.LoadCertificate(one.RawDataMemory.Span))]);
            return true;
        }
        catch (MissingFieldException)
        {
            return false;
        }
    }

    [UnsafeAccessor(UnsafeAccessorKind.Field, Name = "<IntermediateCertificates>k__BackingField")]
    private static extern ref ReadOnlyCollection<X509Certificate2> ChainOf(SslStreamCertificateContext context);
}
