using System.Security.Cryptography.X509Certificates;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Engine.Tests.Edge;

/// <summary>What a client learns from a refusal. OpenSSL's own client shows the alerts, and resumes only when it is told to.</summary>
public sealed class TlsRefusalTests : IDisposable
{
    private const string Served = "hello-again";

    private static readonly TestAuthority Root = TestAuthority.Shared;
    private static readonly TlsOptions Tls = new() { Certificate = new(Root.Localhost), ClientAuthorities = new(X509CertificateLoader.LoadCertificate(Root.Root.RawData)) };

    private readonly TempFolder _folder = new();

    [SkippableTheory, EveryTlsStack("-tls1_3"), EveryTlsStack("-tls1_2")]
    public void A_client_without_its_intermediate_is_refused_whoever_came_before(string model, string version)
    {
        var issuer = new TestAuthority($"Factory {model} {version}", Root);
        using ScriptServer server = StartKeepingSessions(model);
        string[] alone = [version, .. Identity(issuer.Issue("device"))];
        string[] withChain = [.. alone, "-cert_chain", TestAuthority.Save(issuer.Root, _folder, "issuer").Certificate];

        Assert.DoesNotContain(Served, Visit(server, alone));
        Assert.Contains(Served, Visit(server, [.. withChain, "-sess_out", _folder.File("admitted")]));
        Assert.DoesNotContain(Served, Visit(server, [.. alone, "-sess_out", _folder.File("refused")]));

        Wait.Until(() => server.Server.Edge.FailedHandshakes(HandshakeFault.ClientCertificateUnknownAuthority) == 2, "both refusals");
        Assert.False(File.Exists(_folder.File("refused")), "The refused client has a session to resume.");
        string resumed = Visit(server, version, "-sess_in", _folder.File("admitted"));
        Assert.Contains("Reused, TLS", resumed);
        Assert.Contains(Served, resumed);
    }

    // With those groups the server must ask for a second hello.
    [SkippableTheory, InlineData("-tls1_3", "-groups", "secp256k1:ffdhe2048:P-256"), InlineData("-tls1_2", "-no_ticket")]
    public void A_session_resumes_whatever_form_the_hello_takes(params string[] form)
    {
        var issuer = new TestAuthority($"Factory {string.Concat(form)}", Root);
        using ScriptServer server = StartKeepingSessions(Contenders.EventLoop);
        string[] client = [.. form, .. Identity(issuer.Issue("device")), "-cert_chain", TestAuthority.Save(issuer.Root, _folder, "issuer").Certificate];

        Assert.Contains(Served, Visit(server, [.. client, "-sess_out", _folder.File("session")]));
        string resumed = Visit(server, [.. client, "-sess_in", _folder.File("session")]);

        Assert.Contains("Reused, TLS", resumed);
        Assert.Contains(Served, resumed);
    }

    [Fact]
    public void A_hello_is_read_across_small_records()
    {
        // A post-quantum key share, then supported_versions and pre_shared_key.
        byte[] extensions = [0, 51, 4, 0, .. new byte[1024], 0, 43, 0, 2, 3, 4, 0, 41, 0, 2, 0, 0];
        byte[] hello = [2, 0, .. WithLength([3, 3, .. new byte[32], 0, 0x13, 1, 0, .. WithLength(extensions)])];

        byte[] flight = [.. hello.Chunk(512).SelectMany(part => (byte[])[TlsRecord.Handshake, 3, 3, .. WithLength(part)])];

        Assert.Equal(new ServerHello(IsTls13: true, IsResumed: true), ServerHello.Read(flight));

        static byte[] WithLength(byte[] bytes) => [(byte)(bytes.Length >> 8), (byte)bytes.Length, .. bytes];
    }

    [SkippableTheory, EveryTlsStack]
    public void A_refused_certificate_gets_a_fatal_alert(string model)
    {
        using var server = new ScriptServer(model, listener: new() { Tls = Tls });
        string[] stranger = Identity(new TestAuthority("Another").Issue("stranger"));

        Assert.Matches("<<< .* fatal handshake_failure", Visit(server, "-tls1_2"));
        if (Environment.Version.Major >= 11)
        {
            // This runtime sends an alert of its own choice for a bad certificate, and can do so in TLS 1.3 too.
            Assert.All(["-tls1_2", "-tls1_3"], version => Assert.Matches("<<< .* fatal", Visit(server, [version, .. stranger])));
            return;
        }
        Assert.Matches("<<< .* fatal unknown_ca", Visit(server, ["-tls1_2", .. stranger]));
        Assert.Matches("<<< .* fatal certificate_expired", Visit(server, ["-tls1_2", .. Identity(Root.Issue("old", validDays: 1))]));
    }

    [SkippableTheory, EveryTlsStack("-tls1_3"), InlineData(Contenders.EventLoop, "-tls1_2")]
    public void A_client_that_the_application_refuses_gets_close_notify(string model, string version)
    {
        using var server = new ScriptServer(model, listener: new() { Tls = Tls with { AdmitClient = (_, _) => new(false) } });

        Assert.Matches("<<< .* close_notify", Visit(server, [version, .. Identity(Root.Issue("revoked"))]));
    }

    public void Dispose() => _folder.Dispose();

    // Other tests fill the runtime's cache of certificates. It then drops those that no connection uses, with their sessions.
    private static ScriptServer StartKeepingSessions(string model)
    {
        var server = new ScriptServer(model, listener: new() { Tls = Tls });
        Assert.Equal("hello", server.Connect().StartTls(Root.ClientOptions(own: Root.Issue("resident"))).Ask("hello"));
        return server;
    }

    private static string Visit(ScriptServer server, params string[] options)
    {
        using var run = new ProgramRun(
            Programs.Require("openssl", "openssl"), ["s_client", "-connect", $"{server.Listener.EndPoint}", "-servername", "localhost", "-msg", .. options]);
        run.Process.StandardInput.Write($"{Served}\n");
        Wait.Until(() => run.Process.HasExited || run.Output.Contains(Served, StringComparison.Ordinal), "an answer or a refusal");
        run.Process.StandardInput.Close();
        run.WaitForExit();
        return run.Output;
    }

    private string[] Identity(X509Certificate2 own)
    {
        (string certificate, string key) = TestAuthority.Save(own, _folder, own.SerialNumber);
        return ["-cert", certificate, "-key", key];
    }
}
