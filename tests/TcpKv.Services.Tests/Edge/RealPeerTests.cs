using System.Net;
using TcpKv.Services.Tests.Ingest;

namespace TcpKv.Services.Tests.Edge;

/// <summary>The edge against programs that others wrote.</summary>
public sealed class RealPeerTests : IDisposable
{
    private readonly TempFolder _folder = new();

    [SkippableTheory, EveryContender]
    public void OpenSsl_resumes_its_session_and_goes_on_after_a_key_update(string contender)
    {
        string openssl = Programs.Require("openssl", "openssl");
        using var server = TestServer.Start(contender, [.. TestAuthority.Shared.ServerOptions(_folder), "--HeartbeatPort", "0", "--HeartbeatKeepAlive", "true"]);
        string[] connect = ["s_client", "-connect", $"{server.EndPoint("Heartbeat")}", "-servername", "localhost", "-CAfile", TestAuthority.Shared.SaveRoot(_folder), "-crlf"];

        using (var first = new ProgramRun(openssl, [.. connect, "-sess_out", _folder.File("session")]))
        {
            first.WaitFor("Verify return code: 0");
            first.Process.StandardInput.Write("K\n");
            first.WaitFor("KEYUPDATE");
            first.Process.StandardInput.Write("PUT / HTTP/1.1\nHost: a\nDevice-Id: 7\nContent-Length: 0\nConnection: close\n\n");
            first.WaitFor("HTTP/1.1 204");

            // It says "closed" for close_notify, and fails on a bare FIN.
            Assert.Equal(0, first.WaitForExit());
        }

        using var second = new ProgramRun(openssl, [.. connect, "-sess_in", _folder.File("session")]);
        second.WaitFor("Reused, TLSv1.3");
    }

    [SkippableTheory, InlineData(Contenders.EventLoop, "-tls1_2"), InlineData(Contenders.EventLoop, "-tls1_3"), InlineData(Contenders.Kestrel, "-tls1_3")]
    public void A_client_of_an_intermediate_resumes_until_its_authority_is_removed(string contender, string version)
    {
        string openssl = Programs.Require("openssl", "openssl");
        TestAuthority root = new("Devices"), issuer = new($"Factory {contender} {version}", root);
        (string certificate, string key) = TestAuthority.Save(issuer.Issue("device"), _folder, "device");
        using var server = TestServer.Start(
            contender, [.. TestAuthority.Shared.ServerOptions(_folder), "--TlsClientCa", root.SaveRoot(_folder), "--HeartbeatPort", "0"]);

        Assert.Contains("HTTP/1.1 204", Visit("-sess_out", "-cert", certificate, "-key", key, "-cert_chain", TestAuthority.Save(issuer.Root, _folder, "issuer").Certificate));
        string resumed = Visit("-sess_in");
        Assert.Contains("Reused, TLS", resumed);
        Assert.Contains("HTTP/1.1 204", resumed);
        if (version == "-tls1_3")
            return;

        TestAuthority.Shared.SaveRoot(_folder);
        Wait.Until(() => server.Log.Contains("Renewed from", StringComparison.Ordinal), "the new authority");
        Assert.DoesNotContain("HTTP/1.1 204", Visit("-sess_in"));
        Wait.Until(() => server.Log.Contains("no trusted authority", StringComparison.Ordinal), "the refusal in the log");

        string Visit(string session, params string[] identity)
        {
            using var run = new ProgramRun(
                openssl, ["s_client", "-connect", $"{server.EndPoint("Heartbeat")}", "-servername", "localhost", "-crlf", version, session, _folder.File("session"), .. identity]);
            try
            {
                run.Process.StandardInput.Write("PUT / HTTP/1.1\nHost: a\nDevice-Id: 7\nContent-Length: 0\n\n");
            }
            catch (IOException)
            {
                // A client that is refused in its handshake may have exited already.
            }
            run.WaitForExit();
            return run.Output;
        }
    }

    /// <summary>The baseline checks the token in code of its own.</summary>
    [SkippableTheory, InlineData(Contenders.EventLoop), InlineData(Contenders.Kestrel)]
    public void Curl_needs_both_its_certificate_and_the_token(string contender)
    {
        string curl = Programs.Require("curl", "curl");
        string authority = TestAuthority.Shared.SaveRoot(_folder);
        (string certificate, string key) = TestAuthority.Save(TestAuthority.Shared.Issue("device"), _folder, "device");
        File.WriteAllText(_folder.File("token"), "\uFEFFs3cret\r\n");
        using var server = TestServer.Start(
            contender,
            [.. TestAuthority.Shared.ServerOptions(_folder), "--TlsClientCa", authority, "--HeartbeatPort", "0", "--HeartbeatTokenFile", _folder.File("token")]);
        string[] beat = ["-s", "--noproxy", "*", "--cacert", authority, "-X", "PUT", "-H", "Device-Id: 7", "-o", _folder.File("body"), "-w", "%{http_code}", $"https://{server.EndPoint("Heartbeat")}"];
        string[] known = [.. beat, "--cert", certificate, "--key", key];

        Assert.Throws<InvalidOperationException>(() => ProgramRun.Succeed(curl, beat));
        Assert.Equal("401", ProgramRun.Succeed(curl, [.. known, "-H", "Authorization: Bearer s3cres"]));
        Assert.Equal("204", ProgramRun.Succeed(curl, [.. known, "-H", "Authorization: Bearer s3cret"]));
        Assert.DoesNotContain("s3cret", server.Log);
    }

    [SkippableTheory, InlineData(Contenders.EventLoop, "send-proxy"), EveryContender("send-proxy-v2")]
    public void HAProxy_passes_its_health_check_and_the_log_gets_the_clients_address(string contender, string header)
    {
        string haproxy = Programs.Require("haproxy", "haproxy");
        string log = _folder.File("log");
        using var server = TestServer.Start(contender, "--IngestPort", "0", "--IngestLog", log, "--TrustedProxies", "127.0.0.1");
        var front = new IPEndPoint(IPAddress.Loopback, FreePort.Find());
        File.WriteAllText(_folder.File("haproxy.cfg"), $"""
            global
              maxconn 100
              log stdout format raw local0
            listen ingest
              mode tcp
              log global
              option log-health-checks
              timeout connect 30s
              timeout client 30s
              timeout server 30s
              bind {front}
              server one {server.EndPoint("Ingest")} {header} check inter 100ms

            """);
        using var proxy = new ProgramRun(haproxy, "-db", "-f", _folder.File("haproxy.cfg"));
        proxy.WaitFor("succeeded");

        using var client = new Peer(front);
        client.Deliver(0, 3);

        Assert.Equal([client.Socket.LocalEndPoint], Logs.Read(log).Messages.Select(message => message.Sender).Distinct());
        Assert.DoesNotContain("handshake", server.Log);
    }

    public void Dispose() => _folder.Dispose();
}
