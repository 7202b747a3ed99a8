using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Security.Authentication;
using System.Text;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Engine.Tests.Edge;

public sealed class TlsTests
{
    private static readonly TestAuthority Authority = TestAuthority.Shared;
    private static readonly TlsOptions Tls = new() { Certificate = new(Authority.Localhost) };

    [Theory, EveryTlsStack(SslProtocols.Tls12), EveryTlsStack(SslProtocols.Tls13)]
    public void A_handler_learns_what_was_agreed_and_who_the_client_is(string model, SslProtocols version)
    {
        TlsOptions tls = Tls with
        {
            SelectCertificate = name => name == "other.example" ? new TlsCertificate(Authority.Issue(name)) : null,
            ApplicationProtocols = ["best", "good"],
            ClientAuthorities = new TlsAuthorities(Authority.Root),
        };
        using var server = new ScriptServer(model, options => options.TrustedProxies = "127.0.0.1", new() { Tls = tls }, () => new Lines(Describe));
        SslClientAuthenticationOptions client = Authority.ClientOptions("other.example", Authority.Issue("device-7"));
        client.EnabledSslProtocols = version;
        client.ApplicationProtocols = [new("good")];
        Peer peer = server.Connect();
        peer.Send(ProxyHeaders.Binary(IPEndPoint.Parse("192.0.2.1:4000")));

        Assert.Equal($"192.0.2.1:4000 {version} other.example good CN=device-7", peer.StartTls(client).Ask("who"));
    }

    [Theory, EveryTlsStack]
    public void A_hello_that_no_client_sends_is_refused(string model)
    {
        using var server = new ScriptServer(model, options => options.MaxHandshakes = 1, new() { Tls = Tls });
        BeginHandshake(server);

        server.Connect().Send([.. Enumerable.Repeat<byte[]>([0x16, 3, 1, 0x40, 0, .. new byte[0x4000]], 3).SelectMany(record => record)]);

        WaitForFailures(server, HandshakeFault.HelloTooLarge, 1);
    }

    [Theory, EveryTlsStack]
    public void A_later_record_that_begins_like_a_hello_does_not_choose_the_settings_again(string model)
    {
        int choices = 0;
        using var server = new ScriptServer(model, listener: new() { Tls = new() { SelectCertificate = _ => Interlocked.Increment(ref choices) > 0 ? Tls.Certificate : null } });

        BeginHandshake(server).Send([0x16, 3, 3, 0, 4, 1, 0, 0, 0]);

        WaitForFailures(server, HandshakeFault.Negotiation, 1);
        Assert.Equal(1, choices);
    }

    [Theory, EveryTlsStack]
    public void A_client_that_waits_for_a_stalled_handshakes_memory_gets_it(string model)
    {
        using var server = new ScriptServer(model, options => options.MaxHandshakes = 1, new() { Tls = Tls });
        Peer stalled = BeginHandshake(server);

        Assert.Equal("hello", server.Connect().StartTls(Authority.ClientOptions()).Ask("hello"));

        WaitForFailures(server, HandshakeFault.Stalled, 1);
        stalled.WaitUntilClosed();
        Assert.Equal("again", server.Connect().StartTls(Authority.ClientOptions()).Ask("again"));
        WaitForFailures(server, HandshakeFault.Stalled, 1);
    }

    [Theory, EveryContender]
    public void A_peer_that_stalls_in_the_handshake_is_closed_and_frees_its_slot(string model)
    {
        using var server = new ScriptServer(model, listener: new() { Tls = Tls, HandshakeTimeoutSeconds = 0.2 });
        Peer silent = server.Connect();
        Peer dripping = server.Connect();
        dripping.Send([0x16, 3, 1, 1, 0, 1]);

        silent.WaitUntilClosed();
        dripping.WaitUntilClosed();
        silent.Dispose();
        dripping.Dispose();

        WaitForFailures(server, HandshakeFault.Timeout, 2);
        Wait.Until(() => server.Open == 0, "the slots to be freed");
    }

    [Theory, EveryContender(Baseline = false)]
    public void Plain_text_and_a_forged_record_each_cost_one_connection(string model)
    {
        using var server = new ScriptServer(model, listener: new() { Tls = Tls });
        Peer bystander = server.Connect().StartTls(Authority.ClientOptions());
        Peer forger = server.Connect().StartTls(Authority.ClientOptions());
        Assert.Equal("hello", forger.Ask("hello"));

        server.Connect().Send("hello\n");
        forger.Socket.Send([0x17, 3, 3, 0, 32, .. new byte[32]]);

        WaitForFailures(server, HandshakeFault.NotTls, 1);
        Assert.Equal(CloseReason.ConnectionLost, server.WaitForClose());
        Assert.Equal("still here", bystander.Ask("still here"));
    }

    [Theory, EveryContender]
    public async Task A_client_that_sends_close_notify_still_gets_its_replies(string model)
    {
        using var server = new ScriptServer(model, listener: new() { Tls = Tls });
        Peer peer = server.Connect().StartTls(Authority.ClientOptions());
        peer.Send("timer 50\nlast words\n");

        await peer.Tls.ShutdownAsync();

        Assert.Equal("rang\nlast words\n", peer.ReceiveToEnd().Text());
    }

    [Theory, EveryContender(Baseline = false)]
    public void Handshakes_that_are_stuck_hold_up_no_established_client(string model)
    {
        using var release = new ManualResetEventSlim();
        int begun = 0;
        TlsOptions tls = Tls with { SelectCertificate = name => name == "slow" && Interlocked.Increment(ref begun) > 0 && release.Wait(Wait.Limit) ? null : null };
        using var server = new ScriptServer(model, listener: new() { Tls = tls, HandshakeTimeoutSeconds = 0 });
        Peer established = server.Connect().StartTls(Authority.ClientOptions());
        Assert.Equal("before", established.Ask("before"));
        for (int client = 0; client < Environment.ProcessorCount + 4; client++)
            _ = new SslStream(new NetworkStream(server.Connect().Socket)).AuthenticateAsClientAsync(Authority.ClientOptions("slow"));
        Wait.Until(() => begun > 0, "a handshake to begin");

        Assert.Equal("during", established.Ask("during"));
        Assert.InRange(begun, 1, Math.Max(1, Environment.ProcessorCount / 2));
        release.Set();
    }

    [Fact]
    public void A_renewed_pair_comes_into_use_and_a_broken_one_does_not()
    {
        using var folder = new TempFolder();
        (string certificate, string key) = TestAuthority.Save(Authority.Localhost, folder, "server");
        using var server = new ScriptServer(Contenders.EventLoop, listener: new() { Tls = new() { Certificate = TlsCertificate.FromFiles(certificate, key) } });
        Peer old = server.Connect().StartTls(Authority.ClientOptions());

        File.WriteAllText(key, "not a key");
        Wait.Until(() => server.Log.Count("stays in use") == 1, "the warning");
        Assert.Equal("hello", server.Connect().StartTls(Authority.ClientOptions()).Ask("hello"));

        TestAuthority.Save(Authority.Issue("renewed"), folder, "server");
        Wait.Until(() => server.Log.Count("Renewed from") == 1, "the renewal");
        Assert.Equal("new", server.Connect().StartTls(Authority.ClientOptions("renewed")).Ask("new"));
        Assert.Equal("old", old.Ask("old"));
    }

    /// <summary>A peer that has sent a real hello, has been answered, and says no more.</summary>
    private static Peer BeginHandshake(ScriptServer server)
    {
        Peer peer = server.Connect();
        using var client = new RecordLayer(AuthenticateAsync, peer.Send);
        peer.Receive(1);
        return peer;

        static async Task<SslStream> AuthenticateAsync(Stream records)
        {
            var stream = new SslStream(records);
            await stream.AuthenticateAsClientAsync(Authority.ClientOptions()).ConfigureAwait(false);
            return stream;
        }
    }

    private static void WaitForFailures(ScriptServer server, HandshakeFault fault, int count) =>
        Wait.Until(() => server.Server.Edge.FailedHandshakes(fault) == count, $"{count} of {fault}");

    private static void Describe(string line, ref Outbox outbox)
    {
        TlsInfo tls = outbox.Connection.Tls!;
        outbox.Write(Encoding.ASCII.GetBytes(
            $"{outbox.Connection.RemoteEndPoint} {tls.Protocol} {tls.ServerName} {tls.ApplicationProtocol} {tls.ClientCertificate?.Subject}\n"));
    }
}
