using System.Net.Security;
using System.Security.Authentication;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>Answers one hello in memory, since OpenSSL refuses a weak key or signature in a chain only when it is about to send it.</summary>
internal static class TrialHandshake
{
    /// <exception cref="AuthenticationException">Every handshake would fail.</exception>
    public static void Run(SslStreamCertificateContext context)
    {
        using var wire = new MemoryStream();
        RunUntilInputEnds(wire, client => client.AuthenticateAsClient(new SslClientAuthenticationOptions { TargetHost = "", AllowTlsResume = false }));
        int helloBytes = (int)wire.Length;
        wire.Position = 0;
        var options = new SslServerAuthenticationOptions { ServerCertificateContext = context, AllowTlsResume = false };
        try
        {
            RunUntilInputEnds(wire, server => server.AuthenticateAsServer(options));
        }
        catch (AuthenticationException) when (wire.ToArray().AsSpan(helloBytes) is [TlsRecord.Alert, _, _, _, _, _, (byte)TlsAlert.HandshakeFailure])
        {
            // This alert means that the two have no algorithm in common. Other clients may have the certificate's curve, which ours lacks.
        }
    }

    private static void RunUntilInputEnds(MemoryStream wire, Action<SslStream> authenticate)
    {
        using var stream = new SslStream(wire, leaveInnerStreamOpen: true);
        try
        {
            authenticate(stream);
        }
        catch (IOException)
        {
            // It has had its turn, and found no answer.
        }
    }
}
