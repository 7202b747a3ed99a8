using System.Net.Security;
using System.Security.Cryptography.X509Certificates;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>
/// One handshake's check of its client's certificate. From .NET 12 the runtime doesn't ask about a session that resumes,
/// though its certificate may have expired or come from another port's authority. So nobody passes before <see cref="Conclude"/>.
/// </summary>
/// <remarks>
/// .NET 10 writes the server's last flight, with the session ticket, before it asks about the certificate. A refused client
/// could resume with that ticket, and pass on the intermediates of others. So the last flight is held until the check is done.
/// </remarks>
internal sealed class ClientCheck(ClientTrust trust)
{
    private ServerHello? _hello;
    private byte[] _lastFlight = [];
    private bool _hasPassed;
    private bool _hasRuntimeAlert;

    public HandshakeFailure? Refusal { get; private set; }

    /// <summary>Makes the handshake ask for a certificate, and accept only ours.</summary>
    public void AddTo(SslServerAuthenticationOptions options)
    {
        options.ClientCertificateRequired = true;
        options.CertificateChainPolicy = trust.CreatePolicy();
        options.RemoteCertificateValidationCallback = (_, certificate, chain, _) => Passes(certificate, chain);
    }

    /// <summary>Must see all that the handshake writes. If it returns false, the caller sends the flight itself.</summary>
    public bool TryHold(ReadOnlySpan<byte> flight)
    {
        ServerHello? hello = ServerHello.Read(flight);
        _hello = hello ?? _hello;
        if (hello is not null || _hello is null) return false;

        _hasRuntimeAlert |= Refusal is not null && !flight.IsEmpty;
        _lastFlight = [.. _lastFlight, .. flight];
        return true;
    }

    /// <summary>Call it once the handshake has succeeded. Null if the client is admitted.</summary>
    public HandshakeFailure? Conclude(SslStream stream) => _hasPassed || Passes(stream.RemoteCertificate, chain: null) ? null : Refusal;

    /// <summary>What is left to send once the handshake has failed, or has been concluded.</summary>
    public byte[] TakeLastFlight()
    {
        (byte[] held, _lastFlight) = (_lastFlight, []);
        if (Refusal is null || _hasRuntimeAlert) return held;

        // Only in a full handshake of TLS 1.2 does the client still read plain text, so only there can we write an alert ourselves.
        return _hello is { IsTls13: false, IsResumed: false } ? TlsRecord.PlainAlert(AlertFor(Refusal.Fault)) : [];
    }

    private static TlsAlert AlertFor(HandshakeFault fault) => fault switch
    {
        HandshakeFault.ClientCertificateMissing => TlsAlert.HandshakeFailure,
        HandshakeFault.ClientCertificateUnknownAuthority => TlsAlert.UnknownCa,
        HandshakeFault.ClientCertificateExpired or HandshakeFault.ClientCertificateNotYetValid => TlsAlert.CertificateExpired,
        HandshakeFault.ClientCertificateKeyUsage => TlsAlert.UnsupportedCertificate,
        _ => TlsAlert.BadCertificate,
    };

    private bool Passes(X509Certificate? certificate, X509Chain? chain)
    {
        Refusal = certificate is X509Certificate2 client
            ? trust.Check(client, chain, isResumed: _hello is { IsResumed: true })
            : new(HandshakeFault.ClientCertificateMissing, "the client showed no certificate");
        return _hasPassed = Refusal is null;
    }
}
