using System.Security.Cryptography.X509Certificates;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Engine;

/// <summary>The only authorities whose client certificates a port accepts, roots or not. The system's own are not among them.</summary>
public sealed class TlsAuthorities
{
    private readonly ClientTrust? _fixed;
    private readonly RenewingFiles<ClientTrust>? _file;

    /// <summary>Uses certificates that the program already has.</summary>
    public TlsAuthorities(params IEnumerable<X509Certificate2> authorities)
    {
        ArgumentNullException.ThrowIfNull(authorities);
        X509Certificate2Collection all = [.. authorities];
        if (all.Count == 0) throw new ArgumentException("There must be at least one authority.", nameof(authorities));

        _fixed = new ClientTrust(all);
    }

    private TlsAuthorities(RenewingFiles<ClientTrust> file) => _file = file;

    /// <summary>Loads a PEM file of one or more certificates now, and again within seconds of its changing.</summary>
    /// <exception cref="IOException">It can't be read or used. The message names it, and says why.</exception>
    public static TlsAuthorities FromFile(string file)
    {
        ArgumentNullException.ThrowIfNull(file);
        return new TlsAuthorities(new RenewingFiles<ClientTrust>(
            [file], (files, warn) => new ClientTrust(CertificateFiles.LoadAuthorities(files[0], warn))));
    }

    internal ClientTrust Refresh(EdgeLog log) => _fixed ?? _file!.Refresh(log);
}
