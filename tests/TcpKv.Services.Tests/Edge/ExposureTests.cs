using System.Net;
using TcpKv.Services.Options;

namespace TcpKv.Services.Tests.Edge;

public sealed class ExposureTests : IDisposable
{
    private readonly TempFolder _folder = new();

    [Fact]
    public void An_ingest_only_server_has_no_store_and_counts_each_port_apart()
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--Port", "off", "--IngestPort", "127.0.0.1:0", "--DiscardIngest", "true", "--AdminPort", "0");

        server.Connect("Ingest").Deliver(0, 3);

        Assert.DoesNotContain("KV listening", server.Log);
        Assert.Throws<InvalidOperationException>(() => server.Metric("tcpkv_store_resident_bytes"));
        Assert.Equal(3, server.Metric("tcpkv_port_requests_total", "port=\"Ingest\""));
        Assert.Equal(1, server.Metric("tcpkv_port_connections_open", "port=\"Ingest\""));
    }

    [Fact]
    public void TlsPorts_leaves_the_other_ports_plain()
    {
        using var server = TestServer.Start(
            Contenders.EventLoop, [.. TestAuthority.Shared.ServerOptions(_folder), "--TlsPorts", "ingestport", "--IngestPort", "0", "--DiscardIngest", "true"]);

        server.Connect("Ingest").StartTls(TestAuthority.Shared.ClientOptions()).Deliver(0, 1);
        Peer plain = server.Connect();
        plain.Send([1, 0, 1, 0]);

        Assert.Equal([3, 0], plain.Receive(2));
    }

    [Theory]
    [InlineData("--TlsKey key.pem", "TlsKey needs TlsCertificate")]
    [InlineData("--TlsClientCa ca.pem", "TlsClientCa needs TlsCertificate")]
    [InlineData("--TlsPorts AdminPort", "TlsPorts on the command line must be any of Port,")]
    [InlineData("--Port off", "nothing to serve")]
    [InlineData("--Port example.org:80", "HOST:PORT")]
    [InlineData("--TrustedProxies 10.1", "CIDR")]
    public void A_setting_that_would_not_do_what_it_says_is_refused(string options, string expected) =>
        Assert.Contains(expected, Assert.Throws<OptionException>(() => TestServer.Start(Contenders.EventLoop, options.Split(' '))).Message);

    [Theory]
    [InlineData("7000", "127.0.0.1,localhost", false)]
    [InlineData("7000", "localhost,0.0.0.0", true)]
    [InlineData("[::]:7000", "127.0.0.1", true)]
    [InlineData("[::1]:7000", "0.0.0.0", false)]
    [InlineData("unix:/run/kv", "0.0.0.0", false)]
    public void A_port_counts_as_open_if_any_of_its_addresses_is_beyond_loopback(string listenAddress, string address, bool isOpen) =>
        Assert.Equal(isOpen, Engine.Edge.Listening.ListenAddress.Parse(listenAddress).ReachesBeyondLoopback(address));

    [Fact]
    public async Task The_admin_token_guards_all_but_the_probes()
    {
        await File.WriteAllTextAsync(_folder.File("token"), "s3cret\n");
        using var server = TestServer.Start(Contenders.EventLoop, "--AdminPort", "0", "--AdminTokenFile", _folder.File("token"));

        Assert.Equal(HttpStatusCode.OK, (await server.Admin.GetAsync("/readyz")).StatusCode);
        Assert.Equal(HttpStatusCode.Unauthorized, (await server.Admin.GetAsync("/metrics")).StatusCode);
        server.Admin.DefaultRequestHeaders.Authorization = new("bearer", "s3cret");
        Assert.Equal(HttpStatusCode.OK, (await server.Admin.GetAsync("/metrics")).StatusCode);
    }

    [Fact]
    public async Task A_probe_gets_through_a_crowd_of_idle_admin_connections_and_the_log_stays_quiet()
    {
        using var server = TestServer.Start(Contenders.EventLoop, "--AdminPort", "0");
        for (int idle = 0; idle < 200; idle++)
            server.Connect("Admin").Send(idle % 2 == 0 ? "" : "GET /heal");

        Assert.Equal(HttpStatusCode.OK, (await server.Admin.GetAsync("/healthz")).StatusCode);
        Assert.DoesNotContain("Warning", server.Log);
    }

    public void Dispose() => _folder.Dispose();
}
