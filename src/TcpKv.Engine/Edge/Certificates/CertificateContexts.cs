using System.Collections.ObjectModel;
using System.Net.Security;
using System.Runtime.CompilerServices;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>Makes what <c>SslStream</c> takes for a server's certificate, so that the chain is sent as it was given.</summary>
internal static class CertificateContexts
{
    // The platform builds a chain of its own, and so drops a cross-signed certificate, which old devices need, if this
    // machine trusts the newer root. It has no public way to set the chain.
    public static SslStreamCertificateContext Create(CertificateWithChain given, Action<string> warn)
    {
        var context = SslStreamCertificateContext.Create(given.Certificate, given.Chain, offline: true);
        if (OperatingSystem.IsWindows() || !TrySetChain(context, given.Chain))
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
