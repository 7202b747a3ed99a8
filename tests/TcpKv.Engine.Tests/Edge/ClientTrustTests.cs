using System.Net;
using System.Net.Security;
using System.Net.Sockets;
using System.Security.Authentication;
using System.Security.Cryptography;
using System.Security.Cryptography.X509Certificates;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Certificates;

namespace TcpKv.Engine.Tests.Edge;

public sealed class ClientTrustTests
{
    private static readonly TestAuthority Root = TestAuthority.Shared;
    private static readonly TestAuthority Issuer = new("Issuer", Root);
    private static readonly TlsOptions Tls = new() { Certificate = new(Root.Localhost) };

    [Theory, EveryTlsStack]
    public void A_refused_client_never_reaches_a_handler_and_the_log_says_why(string model)
    {
        using ScriptServer server = Start(model, Root.Root);
        var forServers = new X509EnhancedKeyUsageExtension([new Oid("1.3.6.1.5.5.7.3.1")], critical: false);
        (X509Certificate2? Own, HandshakeFault Fault, string Logged)[] clients =
        [
            (null, HandshakeFault.ClientCertificateMissing, "no certificate"),
            (new TestAuthority("\"Other\u001b[2J\"").Issue("x"), HandshakeFault.ClientCertificateUnknownAuthority, "Other?[2J"),
            (Root.Issue("old", validDays: 1), HandshakeFault.ClientCertificateExpired, "'CN=old' expired"),
            (Root.Issue("web", extension: forServers), HandshakeFault.ClientCertificateKeyUsage, "key usage of 'CN=web'"),
        ];

        foreach ((X509Certificate2? own, HandshakeFault fault, string logged) in clients)
        {
            Assert.False(IsServed(server, Root.ClientOptions(own: own)));
            Wait.Until(() => server.Server.Edge.FailedHandshakes(fault) == 1 && server.Log.Count(logged) == 1, $"{fault}");
        }
        Assert.Empty(server.Script.Closes);
    }

    [Theory, EveryTlsStack]
    public void An_issuing_authority_alone_admits_its_own_clients_and_no_others(string model)
    {
        using ScriptServer server = Start(model, Issuer.Root);
        TestAuthority sibling = new("Sibling", Root), namesake = new("Issuer", Root), child = new("Child", Issuer);

        Assert.True(IsServed(server, ClientOf(Issuer)));
        Assert.True(IsServed(server, Root.ClientOptions(own: Issuer.Issue("with-no-chain"))));
        Assert.True(IsServed(server, ClientOf(child)));
        Assert.False(IsServed(server, ClientOf(sibling)));
        Assert.False(IsServed(server, ClientOf(Root)));
        Assert.False(IsServed(server, ClientOf(namesake)));
        Assert.False(IsServed(server, Root.ClientOptions(own: namesake.Issue("with-no-chain"))));
        Assert.False(IsServed(server, ClientOf(new TestAuthority("Child", namesake))));
    }

    [Fact]
    public void An_intermediate_listed_beside_its_root_admits_clients_that_do_not_send_it()
    {
        var issuer = new TestAuthority("Listed", Root);
        using ScriptServer server = Start(Contenders.EventLoop, Root.Root, issuer.Root);

        Assert.True(IsServed(server, Root.ClientOptions(own: issuer.Issue("with-no-chain"))));
    }

    [Theory, EveryTlsStack(SslProtocols.Tls13), InlineData(Contenders.EventLoop, SslProtocols.Tls12)]
    public void A_resumed_Tls_session_is_admitted_only_where_its_authority_is_trusted(string model, SslProtocols version)
    {
        using ScriptServer ours = Start(model, Root.Root), another = Start(model, new TestAuthority("Another").Root);
        SslClientAuthenticationOptions client = ClientOf(Issuer);
        client.EnabledSslProtocols = version;

        Assert.True(IsServed(ours, client), "at first");
        Assert.True(IsServed(ours, client), "when it comes back");
        Assert.False(IsServed(another, client), "under another authority");
        Wait.Until(() => another.Server.Edge.FailedHandshakes(HandshakeFault.ClientCertificateUnknownAuthority) == 1, "the cause");
    }

    [Fact]
    public async Task A_Tls_client_that_the_runtime_does_not_ask_about_is_still_checked()
    {
        Assert.Null(await CheckUnaskedAsync(Root.Issue("ours")));
        Assert.Equal(HandshakeFault.ClientCertificateExpired, await CheckUnaskedAsync(Root.Issue("old", validDays: 1)));
        Assert.Equal(HandshakeFault.ClientCertificateUnknownAuthority, await CheckUnaskedAsync(new TestAuthority("Another").Localhost));
        Assert.Equal(HandshakeFault.ClientCertificateMissing, await CheckUnaskedAsync(null));

        static async Task<HandshakeFault?> CheckUnaskedAsync(X509Certificate2? own)
        {
            var check = new ClientCheck(new ClientTrust([Root.Root]));
            var options = new SslServerAuthenticationOptions { ServerCertificateContext = CertificateContexts.Create(new(Root.Localhost, []), Assert.Fail) };
            check.AddTo(options);
            ClientTrust.AcceptAnyClient(options);
            using var port = new TcpListener(IPAddress.Loopback, 0);
            port.Start();
            using var peer = new Peer(port.LocalEndpoint);
            await using var stream = new SslStream(new NetworkStream(await port.AcceptSocketAsync(), ownsSocket: true));
            await Task.WhenAll(stream.AuthenticateAsServerAsync(options), Task.Run(() => peer.StartTls(Root.ClientOptions(own: own))));
            return check.Conclude(stream)?.Fault;
        }
    }

    [Fact]
    public void Tls_clients_of_two_issuers_with_one_name_both_come_back()
    {
        using ScriptServer server = Start(Contenders.EventLoop, Root.Root);
        SslClientAuthenticationOptions one = ClientOf(new("Twin", Root)), other = ClientOf(new("Twin", Root));

        Assert.All([one, other, one, other, other, one], client => Assert.True(IsServed(server, client)));
    }

    [Fact]
    public void A_Tls_client_of_a_roots_new_key_comes_back_on_the_link_to_the_old_one()
    {
        X509Certificate2 old = Create("Rolled", null), link = Create("Rolled", old);
        using ScriptServer server = Start(Contenders.EventLoop, old);
        SslClientAuthenticationOptions client = Root.ClientOptions(own: Create("device", link), chain: link);

        Assert.True(IsServed(server, client), "at first");
        Assert.True(IsServed(server, client), "when it comes back");

        // Only the key identifiers tell the two certificates of one name apart.
        static X509Certificate2 Create(string name, X509Certificate2? issuer)
        {
            using var key = ECDsa.Create(ECCurve.NamedCurves.nistP256);
            var request = new CertificateRequest($"CN={name}", key, HashAlgorithmName.SHA256);
            request.CertificateExtensions.Add(X509BasicConstraintsExtension.CreateForCertificateAuthority());
            request.CertificateExtensions.Add(new X509SubjectKeyIdentifierExtension(request.PublicKey, critical: false));
            if (issuer is null) return request.CreateSelfSigned(Root.Root.NotBefore, Root.Root.NotAfter);

            request.CertificateExtensions.Add(X509AuthorityKeyIdentifierExtension.CreateFromCertificate(issuer, true, false));
            return request.Create(issuer, issuer.NotBefore, issuer.NotAfter, RandomNumberGenerator.GetBytes(8)).CopyWithPrivateKey(key);
        }
    }

    [Fact]
    public void An_expired_authority_admits_nobody_whether_it_is_ours_or_on_the_way_to_ours()
    {
        var expired = new TestAuthority("Expired", Root, validDays: 1);
        foreach (X509Certificate2 trusted in new[] { expired.Root, Root.Root })
        {
            using ScriptServer server = Start(Contenders.EventLoop, trusted);

            Assert.False(IsServed(server, ClientOf(expired)));
            Wait.Until(() => server.Log.Count("'CN=Expired' expired") == 1, "the cause");
        }
    }

    [Fact]
    public void A_client_may_send_an_older_issue_of_our_authoritys_certificate()
    {
        var request = new CertificateRequest(Issuer.Root.SubjectName, Issuer.Root.PublicKey, HashAlgorithmName.SHA256);
        request.CertificateExtensions.Add(X509BasicConstraintsExtension.CreateForCertificateAuthority());
        using ScriptServer server = Start(Contenders.EventLoop, Root.Sign(request, validDays: 9));

        Assert.True(IsServed(server, ClientOf(Issuer)));
    }

    [Fact]
    public void A_client_may_send_the_renewal_of_an_authority_whose_copy_here_has_expired()
    {
        var issuer = new TestAuthority("Renewed", Root);
        var request = new CertificateRequest(issuer.Root.SubjectName, issuer.Root.PublicKey, HashAlgorithmName.SHA256);
        request.CertificateExtensions.Add(X509BasicConstraintsExtension.CreateForCertificateAuthority());
        X509Certificate2 expired = Root.Sign(request, validDays: 1);
        using ScriptServer withRoot = Start(Contenders.EventLoop, Root.Root, expired), alone = Start(Contenders.EventLoop, expired);
        SslClientAuthenticationOptions client = ClientOf(issuer);

        Assert.True(IsServed(withRoot, client), "at first");
        Assert.True(IsServed(withRoot, client), "when it comes back");
        Assert.False(IsServed(alone, client), "where nothing vouches for the renewal");
        Wait.Until(() => alone.Log.Count("'CN=Renewed' expired") == 1, "the cause");
    }

    [Fact]
    public void A_session_with_a_certificate_goes_on_without_it_on_a_port_that_asks_for_none()
    {
        var seen = new TaskCompletionSource<string?>();
        using ScriptServer strict = Start(Contenders.EventLoop, Root.Root);
        using var open = new ScriptServer(Contenders.EventLoop, listener: new()
        {
            Tls = Tls with { AdmitClient = (client, _) => new(seen.TrySetResult(client.ClientCertificate?.Subject)) },
        });
        SslClientAuthenticationOptions client = Root.ClientOptions(own: Root.Issue("device"));

        Assert.True(IsServed(strict, client), "where it is asked for");
        Assert.True(IsServed(open, client), "where it isn't");
        Wait.Until(() => seen.Task is { IsCompleted: true, Result: null }, "a client with no certificate");
    }

    [Fact]
    public void A_client_with_a_Tls_session_from_a_port_that_asks_for_no_certificate_is_asked_for_its_own()
    {
        using ScriptServer strict = Start(Contenders.EventLoop, Root.Root);
        using var open = new ScriptServer(Contenders.EventLoop, listener: new() { Tls = Tls });
        SslClientAuthenticationOptions client = Root.ClientOptions(own: Root.Issue("device"));

        Assert.True(IsServed(open, client), "where it isn't asked for");
        Assert.True(IsServed(strict, client), "where it is");
    }

    [Theory, EveryContender]
    public void The_application_has_the_last_word(string model)
    {
        using var server = new ScriptServer(model, listener: new() { Tls = Tls with { ClientAuthorities = new(Root.Root), AdmitClient = AdmitAsync } });

        Peer good = server.Connect().StartTls(Root.ClientOptions(own: Root.Issue("good")));
        good.Send("hello\n");
        good.HalfClose();
        Assert.Equal("hello", good.ReceiveLine());
        Assert.False(IsServed(server, Root.ClientOptions(own: Root.Issue("revoked"))));
        Assert.False(IsServed(server, Root.ClientOptions(own: Root.Issue("unknown"))));
        Wait.Until(() => server.Server.Edge.FailedHandshakes(HandshakeFault.RefusedByApplication) == 2, "both refusals");

        static async ValueTask<bool> AdmitAsync(TlsInfo client, CancellationToken closed)
        {
            string name = client.ClientCertificate!.Subject;
            await Task.Delay(20, closed);
            return name == "CN=unknown" ? throw new KeyNotFoundException() : name == "CN=good";
        }
    }

    [Theory, EveryTlsStack]
    public void Every_exception_of_a_Tls_callback_is_logged_though_refusals_are_throttled(string model)
    {
        using var server = new ScriptServer(model, listener: new()
        {
            Tls = Tls with
            {
                SelectCertificate = name => name == "broken" ? throw new KeyNotFoundException() : null,
                AdmitClient = (client, _) => client.ServerName == "localhost" ? new(false) : throw new KeyNotFoundException(),
            },
        });

        foreach (string name in new[] { "localhost", "127.0.0.1", "127.0.0.1", "broken", "broken" }) Assert.False(IsServed(server, Root.ClientOptions(name)));

        Wait.Until(() => server.Log.Count("AdmitClient threw for the client, so") == 2, "both exceptions of AdmitClient");
        Wait.Until(() => server.Log.Count("SelectCertificate threw for 'broken'") == 2, "both exceptions of SelectCertificate");
    }

    [Theory, EveryContender]
    public void An_application_that_never_answers_is_cancelled_when_the_handshake_runs_out_of_time(string model)
    {
        var asked = new TaskCompletionSource<CancellationToken>();
        TlsOptions tls = Tls with { AdmitClient = NeverAnswerAsync };

        // A slow machine can use up the limit before the application is asked, so the limit doubles until it has been.
        for (double seconds = 0.25; seconds <= 8 && !asked.Task.IsCompleted; seconds *= 2)
        {
            using var server = new ScriptServer(model, listener: new() { Tls = tls, HandshakeTimeoutSeconds = seconds });
            using (Peer peer = server.Connect()) Assert.ThrowsAny<Exception>(() => peer.StartTls(Root.ClientOptions()).Ask("hello"));
            Wait.Until(() => server.Server.Edge.FailedHandshakes(HandshakeFault.Timeout) == 1, "the time-out");
        }
        Wait.Until(() => asked.Task is { IsCompleted: true, Result.IsCancellationRequested: true }, "the cancellation");

        async ValueTask<bool> NeverAnswerAsync(TlsInfo client, CancellationToken closed)
        {
            asked.TrySetResult(closed);
            await Task.Delay(Timeout.Infinite, closed);
            return true;
        }
    }

    [Fact]
    public void Intermediates_are_remembered_within_a_bound_and_those_in_use_stay()
    {
        var known = new KnownIntermediates(maxIssuers: 4);
        TestAuthority[] issuers = [.. Enumerable.Range(0, 8).Select(number => new TestAuthority($"Issuer {number}"))];
        foreach (TestAuthority issuer in issuers)
        {
            known.Remember(issuer.Localhost, [issuer.Root]);
            known.Remember(Issuer.Localhost, [Issuer.Root]);
        }

        Assert.Empty(known.Recall(issuers[0].Localhost));
        Assert.Equal(Issuer.Root.RawData, known.Recall(Issuer.Issue("another")).Single().Load().Single().RawData);
    }

    private static ScriptServer Start(string model, params X509Certificate2[] authorities) =>
        new(model, listener: new() { Tls = Tls with { ClientAuthorities = new(authorities.Select(one => X509CertificateLoader.LoadCertificate(one.RawData))) } });

    private static SslClientAuthenticationOptions ClientOf(TestAuthority issuer) => Root.ClientOptions(own: issuer.Issue("device"), chain: issuer.Root);

    private static bool IsServed(ScriptServer server, SslClientAuthenticationOptions client) =>
        Record.Exception(() => Assert.Equal("hello", server.Connect().StartTls(client).Ask("hello"))) switch
        {
            null => true,
            var error when error.GetBaseException() is SocketException { SocketErrorCode: SocketError.TimedOut } => throw error,
            IOException or SocketException or AuthenticationException => false,
            var error => throw error,
        };
}
