using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>
/// Remembers the intermediate authorities of admitted clients, since a resumed session has the client's certificate but not
/// its chain. They are never trusted for being here: the chain is checked in full each time. Any thread may call it.
/// </summary>
internal sealed class KnownIntermediates(int maxIssuers)
{
    private const int MaxCertificatesPerIssuer = 8;
    private const string AuthorityKeyIdentifier = "2.5.29.35";

    private readonly Lock _gate = new();

    // Two generations: an issuer is forgotten only after at least half of maxIssuers others have been seen since it was.
    private Dictionary<string, byte[][]> _recent = [];
    private Dictionary<string, byte[][]> _older = [];

    /// <summary>The runtime keeps its sessions for the whole process, so one that began on one port can resume on another.</summary>
    public static KnownIntermediates Shared { get; } = new(maxIssuers: 16_384);

    public void Remember(X509Certificate2 client, IEnumerable<X509Certificate2> intermediates)
    {
        string issuer = IssuerOf(client);
        byte[][] shown = [.. intermediates.Select(certificate => certificate.RawData)];
        lock (_gate)
        {
            IEnumerable<byte[]> others = Find(issuer).Where(known => !shown.Any(one => one.SequenceEqual(known)));
            _recent[issuer] = [.. shown.Concat(others).Take(MaxCertificatesPerIssuer)];
            if (_recent.Count >= maxIssuers / 2) (_older, _recent) = (_recent, []);
        }
    }

    /// <summary>The caller disposes them.</summary>
    public List<X509Certificate2> Recall(X509Certificate2 client)
    {
        string issuer = IssuerOf(client);
        byte[][] known;
        lock (_gate) known = Find(issuer);
        return [.. known.Select(X509CertificateLoader.LoadCertificate)];
    }

    private static string IssuerOf(X509Certificate2 client) =>
        Convert.ToBase64String(SHA256.HashData([.. client.IssuerName.RawData, .. client.Extensions[AuthorityKeyIdentifier]?.RawData ?? []]));

    private byte[][] Find(string issuer) => _recent.GetValueOrDefault(issuer) ?? _older.GetValueOrDefault(issuer) ?? [];
}
