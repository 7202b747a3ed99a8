using System.Diagnostics.CodeAnalysis;
using System.Net.Security;
using System.Security.Cryptography.X509Certificates;
using TcpKv.Client;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Cli.Tls;

/// <summary>
/// Whom a client trusts, and who it is. It holds what the files hold, so that it can travel as JSON to a load process on
/// another machine. That may be a private key: never put it in a report.
/// </summary>
internal sealed record TlsProfile
{
    /// <summary>Null for the system's authorities.</summary>
    public LoadedFile? Authorities { get; init; }

    public string? ServerName { get; init; }

    public LoadedFile? Certificate { get; init; }

    public LoadedFile? Key { get; init; }

    public LoadedFile? Password { get; init; }

    public bool Insecure { get; init; }

    public TlsClientOptions ToClientOptions(bool resumes = true)
    {
        // The warnings were given when the files were read.
        CertificateWithChain? identity = LoadIdentity(warn: _ => { });
        return new TlsClientOptions
        {
            Authorities = LoadAuthorities(warn: _ => { }),
            ServerName = ServerName,
            ClientCertificate = identity?.Certificate,
            ClientCertificateChain = identity?.Chain,
            Configure = options =>
            {
                options.AllowTlsResume = resumes;
                if (Insecure)
                    AcceptAnyCertificate(options);
            },
        };
    }

    /// <exception cref="IOException">The file can't be used.</exception>
    public X509Certificate2Collection? LoadAuthorities(Action<string> warn) => Authorities is null ? null : CertificateFiles.LoadAuthorities(Authorities, warn);

    /// <exception cref="IOException">A file can't be used.</exception>
    public CertificateWithChain? LoadIdentity(Action<string> warn) => Certificate is null ? null : CertificateFiles.LoadWithKey(Certificate, Key, Password, warn);

    [SuppressMessage("Security", "CA5359", Justification = "That is what --TlsInsecure asks for.")]
    private static void AcceptAnyCertificate(SslClientAuthenticationOptions options) =>
        options.RemoteCertificateValidationCallback = (_, _, _, _) => true;
}
