using System.Collections.Concurrent;
using System.Diagnostics;
using System.Net;
using System.Net.Security;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Options;

namespace TcpKv.Engine.Tests.Library;

/// <summary>What the Generic Host adds: scopes, ports from configuration, health, and a drain that isn't cut.</summary>
public sealed class HostServicesTests
{
    [Theory, EveryContender]
    public async Task A_connections_scope_outlives_its_pending_reply_and_no_more(string model)
    {
        using IHost host = Build(builder => builder.Listen<UsesScope>(0), $"Model={model}");
        await host.StartAsync();
        Journal journal = host.Services.GetRequiredService<Journal>();
        using var peer = new Peer(host.Services.GetRequiredService<TcpServer>().Listeners[0].EndPoint);
        Assert.Equal("taken", peer.Ask("ask"));

        peer.Reset();
        Wait.Until(() => journal.Events.Contains("closed"), "the close");
        journal.Events.Enqueue("replied");
        journal.Reply.SetResult([]);

        await host.StopAsync();
        Assert.Equal(["closed", "replied", "handler disposed", "service disposed"], journal.Events);
    }

    [Fact]
    public async Task A_missing_dependency_stops_the_start_and_is_named()
    {
        using IHost host = Build(builder => builder.Listen<NeedsTooMuch>(0));
        var error = await Assert.ThrowsAsync<TcpServerStartException>(() => host.StartAsync());
        Assert.Equal("NeedsTooMuch needs System.Uri, which isn't registered as a service.", error.Message);
    }

    [Fact]
    public async Task A_dependency_that_a_handlers_service_lacks_stops_the_start_too()
    {
        using IHost host = Build(builder => builder.Listen<UsesScope>(0).Services.RemoveAll<Journal>());
        var error = await Assert.ThrowsAsync<TcpServerStartException>(() => host.StartAsync());
        Assert.Equal($"UsesScope needs {typeof(Service)}, which needs {typeof(Journal)}, which isn't registered as a service.", error.Message);
    }

    [Theory]
    [InlineData("Adress=::1", "TcpServer:Adress isn't a setting")]
    [InlineData("Address=7000", "TcpServer:Address must be an IP address")]
    [InlineData("TrustedProxies=10.0.0.0/33", "TrustedProxies must be")]
    [InlineData("Ports:Ecko=7000", "Ports:Ecko names no port")]
    [InlineData("Ports:Echo=example.org:80", "EndPoint must be HOST:PORT")]
    [InlineData("Ports:Echo:Tls=true", "must be a section")]
    [InlineData("Ports:Echo:Tls:Certficate=a.pem", "Certficate")]
    [InlineData("Ports:Echo:Tls:Certificate=missing.pem", "missing.pem")]
    public async Task A_mistake_in_the_section_stops_the_start_with_one_message(string setting, string expected)
    {
        using IHost host = Build(ListenForEcho, setting);

        Assert.Contains(expected, (await Assert.ThrowsAsync<TcpServerStartException>(() => host.StartAsync())).Message);
    }

    [Fact]
    public async Task Configuration_gives_a_port_its_address_its_certificates_and_its_time_outs()
    {
        using var folder = new TempFolder();
        (string certificate, string key) = TestAuthority.Save(TestAuthority.Shared.Issue("a.example"), folder, "a");
        using IHost host = Build(
            ListenForEcho,
            "Ports:Echo:EndPoint=localhost:0",
            "Ports:Echo:IdleTimeoutSeconds=0.5",
            "Ports:Echo:Tls:ApplicationProtocols=echo",
            $"Ports:Echo:Tls:ServerNames:*.example:Certificate={certificate}",
            $"Ports:Echo:Tls:ServerNames:*.example:Key={key}");
        await host.StartAsync();
        SslClientAuthenticationOptions client = TestAuthority.Shared.ClientOptions("a.example");
        client.ApplicationProtocols = [new("echo")];

        using Peer peer = new Peer(host.Services.GetRequiredService<TcpServer>().Listeners[0].EndPoint).StartTls(client);

        Assert.Equal(("hello", "echo"), (peer.Ask("hello"), peer.Tls.NegotiatedApplicationProtocol.ToString()));
        Assert.Empty(peer.ReceiveToEnd());
    }

    [Fact]
    public async Task Readiness_follows_the_servers_life_and_a_long_drain_gets_its_time()
    {
        using IHost host = Build(ListenForEcho, "DrainTimeoutSeconds=100");
        HealthCheckService health = host.Services.GetRequiredService<HealthCheckService>();
        Assert.Equal(HealthStatus.Unhealthy, (await health.CheckHealthAsync()).Entries["tcp-ready"].Status);

        await host.StartAsync();

        Assert.Equal(HealthStatus.Healthy, (await health.CheckHealthAsync()).Status);
        Assert.True(host.Services.GetRequiredService<IOptions<HostOptions>>().Value.ShutdownTimeout > TimeSpan.FromSeconds(100));
    }

    [Theory, EveryModel(Variants = false)]
    public void Dispose_from_a_handler_does_not_lose_its_last_reply(string model)
    {
        ScriptServer? server = null;
        using (server = new ScriptServer(model, options => options.DrainTimeoutSeconds = 600, createHandler: () => new Lines((string _, ref Outbox outbox) =>
        {
            outbox.Write("bye\n"u8);
            server!.Server.Dispose();
        })))
        {
            Peer peer = server.Connect();
            peer.Send("stop\n");

            Assert.Equal("bye\n", peer.ReceiveToEnd().Text());
        }
    }

    [Fact]
    public void A_connection_has_an_activity_for_its_whole_life_if_anything_listens()
    {
        using var listener = new ActivityListener
        {
            ShouldListenTo = source => source.Name == "TcpKv.Engine",
            Sample = (ref ActivityCreationOptions<ActivityContext> _) => ActivitySamplingResult.AllData,
        };
        ActivitySource.AddActivityListener(listener);
        Activity? seen = null;
        var connection = new TestConnection(
            new Lines((string _, ref Outbox _) => seen = Activity.Current), remoteEndPoint: IPEndPoint.Parse("192.0.2.1:9"));

        connection.ReceiveText("hello\n");
        Assert.Equal(("192.0.2.1", false), (seen?.GetTagItem("client.address"), seen?.IsStopped));
        Assert.Null(Activity.Current);

        connection.ReceiveEnd();
        Assert.Equal(("PeerClosed", true), (seen!.GetTagItem("tcpkv.close.reason"), seen.IsStopped));
    }

    [Fact]
    public void A_failure_is_logged_with_the_connection_and_its_peer()
    {
        using var server = new ScriptServer(Contenders.EventLoop);
        Peer peer = server.Connect();

        peer.Send("throw\n");

        Assert.Empty(peer.ReceiveToEnd());
        server.Log.ExpectOne($"connection 1 from {peer.Socket.LocalEndPoint} is closed");
    }

    private static void ListenForEcho(TcpServerBuilder builder) => builder.Listen(0, _ => new ScriptHandler(new ScriptState()), new() { Name = "Echo" });

    private static IHost Build(Action<TcpServerBuilder> listen, params string[] settings)
    {
        HostApplicationBuilder builder = Host.CreateEmptyApplicationBuilder(new());
        builder.Configuration.AddCommandLine([.. settings.Select(setting => $"TcpServer:{setting}")]);
        builder.Services.AddSingleton<Journal>().AddScoped<Service>().AddHealthChecks().AddTcpServerChecks();
        listen(builder.Services.AddTcpServer().AddKestrelModel());
        return builder.Build();
    }

    private sealed class Journal
    {
        public ConcurrentQueue<string> Events { get; } = new();

        public TaskCompletionSource<byte[]> Reply { get; } = new();
    }

    private sealed class Service(Journal journal) : IDisposable
    {
        public Journal Journal => journal;

        public void Dispose() => journal.Events.Enqueue("service disposed");
    }

    private sealed class UsesScope(Service service) : FramedHandler(Framing.Lines), IAsyncDisposable
    {
        public override void OnClose(CloseInfo info) => service.Journal.Events.Enqueue("closed");

        public async ValueTask DisposeAsync()
        {
            await Task.Yield();
            service.Journal.Events.Enqueue("handler disposed");
        }

        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
        {
            WriteFrame("taken"u8, ref outbox);
            outbox.WriteWhenReady(service.Journal.Reply.Task);
        }
    }

    private sealed class NeedsTooMuch(Uri missing) : FrameHandler
    {
        public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox) => missing.Port;
    }
}
