using System.Net;
using System.Net.Sockets;

namespace TcpKv.Client.Tests.KeyValue;

/// <summary>How the clients reach a server: TLS, Unix sockets, and names with several addresses.</summary>
public sealed class ReachTests : IDisposable
{
    private static readonly TestAuthority Authority = TestAuthority.Shared;

    private readonly TempFolder _folder = new();

    [Fact]
    public async Task Each_client_speaks_TLS_with_its_own_certificate_over_a_unix_socket()
    {
        string[] addresses = [.. ((string[])["kv", "cotcp", "ingest"]).Select(name => $"unix:{_folder.File(name)}")];
        using var server = TestServer.Start(
            Contenders.Auto,
            [.. Authority.ServerOptions(_folder), "--TlsClientCa", Authority.SaveRoot(_folder),
                "--Port", addresses[0], "--CoTcpPort", addresses[1], "--IngestPort", addresses[2], "--DiscardIngest", "true"]);
        var tls = new TlsClientOptions { Authorities = [Authority.Root], ClientCertificate = Authority.Issue("app") };
        var options = new KeyValueClientOptions { Tls = tls, Timeout = Wait.Limit, ConnectTimeout = Wait.Limit };
        using var kv = new KvClient(addresses[0], options);
        using var coTcp = new CoTcpClient(addresses[1], options);
        await using var ingest = new IngestClient(ServerAddress.Parse(addresses[2]), new() { Tls = tls, ConnectTimeout = Wait.Limit });

        await kv.SetAsync("small", "value");
        await coTcp.SetAsync("large", new byte[1 << 20]);
        await ingest.SendAsync(1, new byte[100]);
        await ingest.FlushAsync().WaitAsync(Wait.Limit);

        Assert.Equal(("value", 1 << 20), (await coTcp.GetStringAsync("small"), (await coTcp.GetAsync("large"))!.Length));
    }

    [Theory]
    [InlineData("other.example", 5, true, "its name is other.example, not 127.0.0.1")]
    [InlineData("localhost", 1, true, "expired at")]
    [InlineData("localhost", 5, false, "'CN=Test authority', is not trusted")]
    public async Task A_refused_certificate_is_explained(string name, int validDays, bool isTrusted, string expected)
    {
        (string certificate, string key) = TestAuthority.Save(Authority.Issue(name, validDays), _folder, "server");
        using var server = TestServer.Start(Contenders.EventLoop, "--TlsCertificate", certificate, "--TlsKey", key);
        var tls = new TlsClientOptions { Authorities = [isTrusted ? Authority.Root : new TestAuthority("Other").Root] };
        using var client = new KvClient($"{server.EndPoint()}", new() { Tls = tls, Timeout = Wait.Limit, ConnectTimeout = Wait.Limit });

        Assert.Contains(expected, (await Assert.ThrowsAnyAsync<TcpKvException>(() => client.GetAsync("key"))).Message);
    }

    [SkippableFact]
    public async Task A_socket_that_would_connect_to_itself_is_refused()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "Only Linux joins a socket to itself so readily.");
        var nobody = new IPEndPoint(IPAddress.Loopback, FreePort.Find());
        var options = new KeyValueClientOptions { BeforeConnect = socket => socket.Bind(nobody) };

        var error = await Assert.ThrowsAsync<SocketException>(() => Dialer.ConnectAsync(ServerAddress.Parse($"{nobody}"), options, default));

        Assert.Equal(SocketError.ConnectionRefused, error.SocketErrorCode);
    }

    [SkippableFact]
    public async Task A_silent_first_address_does_not_hide_the_second()
    {
        Skip.IfNot(OperatingSystem.IsLinux(), "It relies on a full listen queue dropping connects, on a second loopback address.");
        using var server = TestServer.Start(Contenders.EventLoop);
        var silentAddress = new IPEndPoint(IPAddress.Parse("127.0.0.2"), server.Port());
        using var silent = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        silent.Bind(silentAddress);
        silent.Listen(0);
        using var filler = new Peer(silentAddress);
        using var client = new KvClient($"two.example:{server.Port()}", new()
        {
            Resolve = (_, _) => Task.FromResult<IPAddress[]>([silentAddress.Address, IPAddress.Loopback]),
            Timeout = Wait.Limit,
            ConnectTimeout = Wait.Limit,
        });

        await client.SetAsync("key", "value");

        Assert.Equal("value", await client.GetStringAsync("key"));
    }

    public void Dispose() => _folder.Dispose();
}
