using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>
/// Remembers the intermediate authorities of admitted clients, since a resumed session has the client's certificate but not
/// its chain. Only resumed sessions use them, and their chain is then checked in full. Any thread may call it.
/// </summary>
internal sealed class KnownIntermediates(int maxIssuers)
{
    // An issuer may have been renewed, cross-signed, or given a new key under its old name. Its chains are kept apart,
    // since OpenSSL tries only one of the certificates that have the right name.
    private const int MaxChainsPerIssuer = 4;
    private const string AuthorityKeyIdentifier = "2.5.29.35";

    private readonly Lock _gate = new();

    // Two generations: an issuer is forgotten only after at least half of maxIssuers others have been seen since it was.
    private Dictionary<string, KnownChain[]> _recent = [];
    private Dictionary<string, KnownChain[]> _older = [];

    /// <summary>The runtime keeps its sessions for the whole process, so one that began on one port can resume on another.</summary>
    public static KnownIntermediates Shared { get; } = new(maxIssuers: 16_384);

    public void Remember(X509Certificate2 client, IEnumerable<X509Certificate2> intermediates)
    {
        string issuer = IssuerOf(client);
        var shown = new KnownChain(intermediates);
        lock (_gate)
        {
            _recent[issuer] = [.. Find(issuer).Where(known => !known.IsSameAs(shown)).Prepend(shown).Take(MaxChainsPerIssuer)];
            if (_recent.Count >= maxIssuers / 2) (_older, _recent) = (_recent, []);
        }
    }

    /// <summary>The chains that clients of the same issuer were admitted on, the latest first.</summary>
    public KnownChain[] Recall(X509Certificate2 client)
    {
        string issuer = IssuerOf(client);
        lock (_gate) return Find(issuer);
    }

    private static string IssuerOf(X509Certificate2 client) =>
        Convert.ToBase64String(SHA256.HashData([.. client.IssuerName.RawData, .. client.Extensions[AuthorityKeyIdentifier]?.RawData ?? []]));

    private KnownChain[] Find(string issuer) => _recent.GetValueOrDefault(issuer) ?? _older.GetValueOrDefault(issuer) ?? [];
}

/// <summary>Certificates as bytes, which take less memory than loaded ones.</summary>
internal sealed class KnownChain(IEnumerable<X509Certificate2> certificates)
{
    private readonly byte[][] _certificates = [.. certificates.Select(certificate => certificate.RawData)];

    public static KnownChain Empty { get; } = new([]);

    public bool IsSameAs(KnownChain other) => _certificates.Length == other._certificates.Length
        && _certificates.Zip(other._certificates).All(pair => pair.First.SequenceEqual(pair.Second));

    /// <summary>The caller disposes them.</summary>
    public List<X509Certificate2> Load() => [.. _certificates.Select(X509CertificateLoader.LoadCertificate)];
}
