using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Tests.Edge;

public sealed class ListenAddressTests
{
    [Theory, EveryModel(Tls = false)]
    public void A_list_of_addresses_shares_one_port_number(string model)
    {
        using var server = new ScriptServer(model, options => options.Address = "localhost, 127.0.0.1");

        Assert.Equal(server.Listener.EndPoint, server.Listener.EndPoints[0]);
        Assert.All(server.Listener.EndPoints.Cast<IPEndPoint>(), endPoint =>
        {
            using var peer = new Peer(endPoint);
            Assert.Equal((server.Listener.EndPoint.Port, "hello"), (endPoint.Port, peer.Ask("hello")));
        });
    }

    [Theory, EveryModel(Tls = false)]
    public void A_unix_socket_serves_and_its_file_goes_with_the_server(string model)
    {
        using var folder = new TempFolder();
        var path = new UnixDomainSocketEndPoint(folder.File("socket"));
        using (TcpServer server = Start(model, path))
        {
            using var peer = new Peer(path);
            peer.Send("write-and-close 1000000\n");

            Assert.Equal(ScriptHandler.Pattern(1_000_000), peer.ReceiveToEnd());
            if (!OperatingSystem.IsWindows()) Assert.True(File.GetUnixFileMode(folder.File("socket")).HasFlag(UnixFileMode.OtherWrite));
            Assert.Contains("another server", Assert.Throws<TcpServerStartException>(() => Start(model, path)).Message);
            Assert.Throws<InvalidOperationException>(() => server.Listeners[0].EndPoint);
        }
        Assert.False(Path.Exists(folder.File("socket")));
    }

    [Fact]
    public void A_file_that_is_no_socket_is_never_replaced()
    {
        using var folder = new TempFolder();
        File.WriteAllText(folder.File("data"), "kept");

        Assert.Throws<TcpServerStartException>(() => Start(Contenders.EventLoop, new UnixDomainSocketEndPoint(folder.File("data"))));

        Assert.Equal("kept", File.ReadAllText(folder.File("data")));
    }

    [Theory, EveryModel(Clients = 3, Variants = false)]
    public void An_address_past_its_limit_is_closed_until_it_has_room(string model)
    {
        using var server = new ScriptServer(model, options => options.MaxConnectionsPerAddress = 2);
        Peer first = server.ConnectAndGreet();
        server.ConnectAndGreet();

        Assert.ThrowsAny<Exception>(() => server.Connect().Ask("hello"));
        Assert.Equal(1, server.Server.Context.Admission.Refused);

        first.Dispose();
        Wait.Until(() => server.Open == 1, "the first to close");
        server.ConnectAndGreet();
    }

    [Theory, EveryContender(0), EveryContender(2)]
    public void A_ports_own_limit_on_an_address_replaces_the_servers(string model, int limit)
    {
        using var server = new ScriptServer(model, options => options.MaxConnectionsPerAddress = 1, new() { MaxConnectionsPerAddress = limit });
        server.ConnectAndGreet();
        server.ConnectAndGreet();

        Assert.Equal(limit == 0, Record.Exception(() => server.Connect().Ask("hello")) is null);
    }

    [Fact]
    public void An_IPv6_network_is_one_address_and_the_table_forgets_those_that_left()
    {
        var limit = new AddressLimit(maxConnections: 1);

        Assert.True(limit.TryEnter(IPAddress.Parse("2001:db8::1")) && limit.TryEnter(IPAddress.Parse("2001:db8:0:1::1")));
        Assert.False(limit.TryEnter(IPAddress.Parse("2001:db8::2")));
        Assert.True(limit.TryEnter(IPAddress.Parse("192.0.2.1")) && limit.TryEnter(IPAddress.Parse("::ffff:192.0.2.2")));
        Assert.False(limit.TryEnter(IPAddress.Parse("::ffff:192.0.2.1")));

        limit.Leave(IPAddress.Parse("192.0.2.1"));
        Assert.Equal(3, limit.Addresses);
    }

    [Theory, EveryModel(Variants = false, Tls = false)]
    public void Only_a_trusted_peers_header_is_believed(string model)
    {
        byte[] header = ProxyHeaders.Line(IPEndPoint.Parse("192.0.2.1:4000"));
        using var trusting = new ScriptServer(model, options => options.TrustedProxies = "127.0.0.0/8");
        using var wary = new ScriptServer(model, options => options.TrustedProxies = "192.0.2.0/24");

        Peer proxy = trusting.Connect();
        proxy.Trickle(header);
        Assert.Equal("subscribe", proxy.Ask("subscribe"));
        Assert.Equal("192.0.2.1:4000", trusting.Script.Handles.Single().RemoteEndPoint?.ToString());

        Peer stranger = wary.Connect();
        stranger.Send(header);
        Assert.StartsWith("PROXY TCP4", stranger.ReceiveLine());
    }

    private static TcpServer Start(string model, EndPoint endPoint)
    {
        var server = new TcpServer(ScriptServer.OptionsFor(model));
        server.Listen(endPoint, () => new ScriptHandler(new ScriptState()));
        server.Start();
        return server;
    }
}
