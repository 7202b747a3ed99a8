using System.Net.Security;
using System.Security.Cryptography.X509Certificates;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>
/// One handshake's check of its client's certificate. From .NET 12 the runtime doesn't ask about a session that resumes,
/// though its certificate may have expired or come from another port's authority. So nobody passes before <see cref="Conclude"/>.
/// </summary>
internal sealed class ClientCheck(ClientTrust trust)
{
    private bool _hasPassed;

    public HandshakeFailure? Refusal { get; private set; }

    /// <summary>Makes the handshake ask for a certificate, and accept only ours.</summary>
    public void AddTo(SslServerAuthenticationOptions options)
    {
        options.ClientCertificateRequired = true;
        options.CertificateChainPolicy = trust.CreatePolicy();
        options.RemoteCertificateValidationCallback = (_, certificate, chain, _) => Passes(certificate, chain);
    }

    /// <summary>Call it once the handshake has succeeded. Null if the client is admitted.</summary>
    public HandshakeFailure? Conclude(SslStream stream) => _hasPassed || Passes(stream.RemoteCertificate, chain: null) ? null : Refusal;

    private bool Passes(X509Certificate? certificate, X509Chain? chain)
    {
        Refusal = certificate is X509Certificate2 client
            ? trust.Check(client, chain)
            : new(HandshakeFault.ClientCertificateMissing, "the client showed no certificate");
        return _hasPassed = Refusal is null;
    }
}
