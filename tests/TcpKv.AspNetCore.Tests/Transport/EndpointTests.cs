using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Tests.Transport;

/// <summary>Settings for one endpoint, and endpoints that come and go.</summary>
public sealed class EndpointTests
{
    [Theory, EveryTransport]
    public void A_reload_adds_and_removes_endpoints_and_leaves_no_socket_behind(string transport)
    {
        using var folder = new TempFolder();
        string first = folder.File("first"), second = folder.File("second");
        var app = new TestApp(transport);
        app.Builder.Configuration.AddInMemoryCollection();
        app.Builder.WebHost.ConfigureKestrel(kestrel => kestrel.Configure(app.Builder.Configuration.GetSection("Kestrel"), reloadOnChange: true));
        using (app.Listen().Start(web => web.Run(context => context.ReplyAsync("hello"))))
        {
            foreach ((string path, string former) in new[] { (first, second), (second, first), (first, second) })
            {
                app.Builder.Configuration["Kestrel:Endpoints:Local:Url"] = $"http://unix:{path}";
                ((IConfigurationRoot)app.Builder.Configuration).Reload();

                Wait.Until(() => Answers(path) && !File.Exists(former), "the endpoint to move");
                Wait.Until(() => !IsOpen(former), "the old socket to be closed");
                Assert.Equal("hello", app.Connect().Get("/"));
            }
        }

        static bool IsOpen(string path) => OperatingSystem.IsLinux() && File.ReadAllText("/proc/net/unix").Contains(path, StringComparison.Ordinal);

        static bool Answers(string path)
        {
            try
            {
                using var client = new Peer(new UnixDomainSocketEndPoint(path));
                return client.Get("/") == "hello";
            }
            catch (SocketException)
            {
                return false;
            }
        }
    }

    [Theory]
    [InlineData("Ports:{0}:TrustedProxies=")]
    [InlineData("Ports:Health:TrustedProxies=")]
    [InlineData("Ports:Probe:TrustedProxies=", "Ports:Probe:EndPoint=127.0.0.1:{0}")]
    public void A_plain_probe_can_sit_beside_a_port_that_takes_PROXY(params string[] settings)
    {
        int probe = FreePort.Find();
        var app = new TestApp("Auto", ["TrustedProxies=127.0.0.1", .. settings.Select(setting => setting.Replace("{0}", $"{probe}"))]);
        app.Builder.Configuration.AddInMemoryCollection([new("Kestrel:Endpoints:Health:Url", $"http://127.0.0.1:{probe}")]);
        app.Builder.WebHost.ConfigureKestrel(kestrel => kestrel.Configure(app.Builder.Configuration.GetSection("Kestrel")));
        using (app.Listen().Start(web => web.Run(context => context.ReplyAsync($"{context.Connection.RemoteIpAddress}"))))
        {
            Peer proxy = app.Connect();
            proxy.Send(ProxyHeaders.Binary(IPEndPoint.Parse("192.0.2.1:4000")));

            Assert.Equal("192.0.2.1", proxy.Get("/"));
            Assert.Equal("127.0.0.1", app.Connect(new IPEndPoint(IPAddress.Loopback, probe)).Get("/"));
        }
    }

    [Theory]
    [InlineData("TrustedProxies=127.0.0.1")]
    [InlineData("MaxConnectionsPerAddress=5")]
    public void A_limit_on_an_endpoint_that_is_left_to_Kestrel_stops_the_start(string limit)
    {
        using TestApp app = new TestApp("Auto", limit).Listen();
        app.Builder.WebHost.UseSockets(sockets => sockets.CreateBoundListenSocket = endPoint => SocketTransportOptions.CreateDefaultBoundListenSocket(endPoint));

        Assert.Contains("CreateBoundListenSocket", Assert.Throws<TcpServerStartException>(() => app.Start()).Message);
    }

    [Fact]
    public void A_limit_on_a_Tls_endpoint_that_also_serves_HTTP_3_stops_the_start()
    {
        using var app = new TestApp("Auto", "MaxConnectionsPerAddress=5");
        // It stands in for QUIC, which few machines have, and is never asked to bind.
        app.Builder.Services.AddSingleton<IMultiplexedConnectionListenerFactory, NoQuic>();
        app.Builder.WebHost.UseTcpKv();
        // Kestrel leaves HTTP/3 off a port that the system picks.
        var fixedPort = new IPEndPoint(IPAddress.Loopback, FreePort.Find());
        app.Listen(port => port.UseHttps(Samples.Certificate).Protocols = HttpProtocols.Http1AndHttp2AndHttp3, fixedPort);

        Assert.Contains("it serves HTTP/3", Assert.Throws<TcpServerStartException>(() => app.Start()).Message);
    }

    [Theory]
    [InlineData("Ports:Helth:TrustedProxies=127.0.0.1", "names no endpoint")]
    [InlineData("Ports:0:IdleTimeoutSeconds=5", "takes only")]
    public void Settings_that_would_have_no_effect_stop_the_start(string setting, string message)
    {
        using TestApp app = new TestApp("Auto", setting).Listen();

        Assert.Contains(message, Assert.Throws<TcpServerStartException>(() => app.Start()).Message);
    }

    [Theory]
    [InlineData("Loops=1", 77)]
    [InlineData("Backlog=4096", 4096)]
    public void The_backlog_is_the_applications_unless_ours_is_given(string setting, int expected)
    {
        using TestApp app = new TestApp("Auto", setting).Listen();
        app.Builder.WebHost.UseSockets(sockets => sockets.Backlog = 77);

        Assert.Equal(expected, app.App.Services.GetRequiredService<IOptions<SocketTransportOptions>>().Value.Backlog);
    }

    private sealed class NoQuic : IMultiplexedConnectionListenerFactory
    {
        public ValueTask<IMultiplexedConnectionListener> BindAsync(
            EndPoint endpoint, IFeatureCollection? features = null, CancellationToken cancellationToken = default) =>
            throw new NotSupportedException("The limit should have stopped the start.");
    }
}
