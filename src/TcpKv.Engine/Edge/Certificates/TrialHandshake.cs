using System.Net.Security;
using System.Security.Authentication;

namespace TcpKv.Engine.Edge.Certificates;

/// <summary>Answers one hello in memory, since OpenSSL refuses a weak key or signature in a chain only when it is about to send it.</summary>
internal static class TrialHandshake
{
    /// <exception cref="AuthenticationException">Every handshake would fail.</exception>
    public static void Run(SslStreamCertificateContext context)
    {
        using var wire = new MemoryStream();
        Speak(wire, client => client.AuthenticateAsClient(new SslClientAuthenticationOptions { TargetHost = "", AllowTlsResume = false }));
        wire.Position = 0;
        var options = new SslServerAuthenticationOptions { ServerCertificateContext = context, AllowTlsResume = false };
        Speak(wire, server => server.AuthenticateAsServer(options));
    }

    private static void Speak(MemoryStream wire, Action<SslStream> authenticate)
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
        catch (AuthenticationException error) when (!IsAboutWeakness(error.GetBaseException().Message))
        {
            // Other clients may have the certificate's curve, which ours lacks.
        }
    }

    private static bool IsAboutWeakness(string message) =>
        message.Contains("key too small", StringComparison.Ordinal) || message.Contains("md too weak", StringComparison.Ordinal);
}
