using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

namespace TcpKv.Engine.Tests.Library;

public sealed class HostingTests
{
    [Fact]
    public async Task The_host_gives_injection_configuration_and_a_graceful_stop()
    {
        using IHost host = BuildHost("Model", "ThreadPerConnection");
        await host.StartAsync();
        TcpServer server = host.Services.GetRequiredService<TcpServer>();
        Assert.Equal(IoModel.ThreadPerConnection, server.Model);

        Task stopped;
        using (var peer = new Peer(server.Listeners[0].EndPoint))
        {
            Assert.Equal("hello", peer.Ask("hello"));
            stopped = host.StopAsync();
            Assert.Empty(peer.ReceiveToEnd());
        }
        await stopped;
        Assert.Equal(CloseReason.Drain, host.Services.GetRequiredService<ScriptState>().Closes.Single().Reason);
    }

    [Theory]
    [InlineData("MaxConections", "5")]
    [InlineData("Model", "Fastest")]
    [InlineData("Loops", "0")]
    public async Task A_bad_setting_stops_the_start_and_is_named(string name, string value)
    {
        using IHost host = BuildHost(name, value);
        Assert.Contains(name, (await Assert.ThrowsAnyAsync<Exception>(() => host.StartAsync())).Message);
    }

    [Fact]
    public async Task It_runs_beside_an_ASP_NET_app()
    {
        WebApplicationBuilder builder = WebApplication.CreateSlimBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(IPAddress.Loopback, 0));
        builder.Services.AddSingleton<ScriptState>().AddTcpServer().Listen<ScriptHandler>(0);
        await using WebApplication app = builder.Build();
        app.MapPost("/", (ScriptState script) => script.Handles.Single().TrySend("from the web\n"u8));
        await app.StartAsync();

        using var peer = new Peer(app.Services.GetRequiredService<TcpServer>().Listeners[0].EndPoint);
        peer.Ask("subscribe");
        using var http = new HttpClient(new SocketsHttpHandler { UseProxy = false });
        (await http.PostAsync(new Uri(app.Urls.Single()), null)).EnsureSuccessStatusCode();
        Assert.Equal("from the web", peer.ReceiveLine());
    }

    [Theory, EveryModel(Tls = false)]
    public void A_port_is_exclusive_while_the_server_runs_and_free_once_it_has_stopped(string model)
    {
        int port;
        using (var first = new ScriptServer(model))
        {
            first.ConnectAndGreet();
            port = first.Listener.EndPoint.Port;
            Assert.StartsWith($"Can't listen on 127.0.0.1:{port}", Assert.Throws<TcpServerStartException>(StartAndStop).Message);
        }
        // A child process that another test is starting holds every descriptor for a moment.
        Wait.Until(() => Record.Exception(StartAndStop) is null, "the port to be free");

        void StartAndStop()
        {
            using var server = new TcpServer();
            server.Listen(port, () => new ScriptHandler(new ScriptState()));
            server.Start();
        }
    }

    [Theory, EveryModel(Variants = false)]
    public void The_close_hook_gets_the_peers_address(string model)
    {
        using var server = new ScriptServer(model);
        Peer peer = server.ConnectAndGreet();
        string? address = peer.Socket.LocalEndPoint?.ToString();
        peer.Dispose();
        Wait.Until(() => !server.Script.Closes.IsEmpty, "the close");
        Assert.Equal((CloseReason.PeerClosed, address), server.Script.Closes.Single());
    }

    [Fact]
    public void A_handler_that_blocks_a_shared_thread_is_named_and_fails_the_health_check()
    {
        using var server = new ScriptServer(Contenders.Auto);
        Peer peer = server.Connect();
        peer.Send("block stuck\n");
        Wait.Until(() => !server.Server.IsHealthy, "the health check to fail");
        server.Log.ExpectOne($"{typeof(ScriptHandler)} has blocked the thread");

        server.Script.Open("stuck");
        Assert.Equal("stuck", peer.ReceiveLine());
        Wait.Until(() => server.Server.IsHealthy, "the health check to pass");
    }

    private static IHost BuildHost(string setting, string value)
    {
        HostApplicationBuilder builder = Host.CreateEmptyApplicationBuilder(null);
        builder.Configuration.AddInMemoryCollection([new($"TcpServer:{setting}", value)]);
        builder.Services.AddSingleton<ScriptState>().AddTcpServer().Listen<ScriptHandler>(0);
        return builder.Build();
    }
}
