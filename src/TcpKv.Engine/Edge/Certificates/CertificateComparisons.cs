using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

internal static class CertificateComparisons
{
    /// <summary>Byte for byte. <c>Equals</c> compares only the issuer and the serial number, which anyone can copy.</summary>
    public static bool IsSameAs(this X509Certificate2 one, X509Certificate2 other) => one.RawDataMemory.Span.SequenceEqual(other.RawDataMemory.Span);

    /// <summary>By name alone: it checks no signature.</summary>
    public static bool NamesAsIssuer(this X509Certificate2 certificate, X509Certificate2 issuer) =>
        certificate.IssuerName.RawData.SequenceEqual(issuer.SubjectName.RawData);

    /// <summary>Whether they have one name and one key, as an authority's renewed and cross-signed certificates do.</summary>
    public static bool HasSameHolderAs(this X509Certificate2 one, X509Certificate2 other) =>
        one.SubjectName.RawData.SequenceEqual(other.SubjectName.RawData) && one.GetPublicKey().SequenceEqual(other.GetPublicKey());
}
