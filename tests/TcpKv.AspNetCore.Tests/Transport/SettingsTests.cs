using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Options;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Tests.Transport;

/// <summary>Turning TcpKv off, and settings that do nothing under Kestrel.</summary>
public sealed class SettingsTests
{
    private const string Unused = "does nothing";
    private const string Lifted = "no longer applies";

    [Theory]
    [InlineData("IdleTimeoutSeconds=5", "KeepAliveTimeout")]
    [InlineData("FrameTimeoutSeconds=30", "RequestHeadersTimeout")]
    [InlineData("SendTimeoutSeconds=5", "MinResponseDataRate")]
    [InlineData("FinishTimeoutSeconds=5", "RequestAborted")]
    [InlineData("DrainTimeoutSeconds=5", "ShutdownTimeout")]
    [InlineData("Address=::1", "Kestrel:Endpoints")]
    [InlineData("HandshakeTimeoutSeconds=5", "HttpsConnectionAdapterOptions.HandshakeTimeout")]
    [InlineData("Ports:0:HandshakeTimeoutSeconds=5", "HttpsConnectionAdapterOptions.HandshakeTimeout")]
    [InlineData("MaxThreads=5", "ThreadPerConnection")]
    [InlineData("SpinMicroseconds=5", "MultiLoop")]
    public void A_setting_that_does_nothing_gets_one_warning_that_names_what_to_use(string setting, string advice)
    {
        using TestApp app = new TestApp(Contenders.EventLoop, setting).Listen().Start();

        Assert.Equal(1, app.Log.Count(Unused));
        Assert.True(app.Log.Has($"TcpServer:{setting.Split('=')[0]} {Unused}"));
        Assert.True(app.Log.Has(advice));
    }

    [Fact]
    public void So_does_one_from_code_and_one_for_an_endpoint_that_is_not_there()
    {
        using TestApp app = new TestApp(Contenders.EventLoop, "Ports:9:MaxConnectionsPerAddress=5").Listen();
        app.Builder.WebHost.UseTcpKv(options => options.IdleTimeoutSeconds = 5);
        app.Start();

        Assert.Equal(1, app.Log.Count($"TcpServer:IdleTimeoutSeconds {Unused}"));
        Assert.Equal(1, app.Log.Count($"TcpServer:Ports:9 {Unused}"));
    }

    [Fact]
    public void Settings_that_apply_get_no_warning()
    {
        using TestApp app = new TestApp(
            Contenders.EventLoop, "MaxConnections=50", "Backlog=9", "HandshakeTimeoutSeconds=5", "Ports:0:TrustedProxies=127.0.0.1").Listen().Start();

        Assert.False(app.Log.Has(Unused) || app.Log.Has(Lifted) || app.Log.Has("TcpKv is off"));
    }

    [Theory]
    [InlineData("Enabled=true")]
    [InlineData("Enabled=false")]
    public void A_server_that_shares_the_section_keeps_its_settings_with_no_warning(string enabled)
    {
        using TestApp app = new TestApp(Contenders.EventLoop, enabled, "IdleTimeoutSeconds=5").Listen();
        app.Builder.Services.AddTcpServer();
        app.Start();

        TcpServer server = app.App.Services.GetRequiredService<TcpServer>();
        Assert.True(server.IsAccepting);
        Assert.Equal((IoModel.EventLoop, 5), (server.Context.Options.Model, server.Context.Options.IdleTimeoutSeconds));
        Assert.False(app.Log.Has(Unused));
    }

    [Theory]
    [InlineData("Enabled=false", "TcpServer:Enabled is false")]
    [InlineData("Model=Kestrel", "TcpServer:Model is Kestrel")]
    public void Turned_off_it_leaves_Kestrels_sockets_and_says_so_once(string off, string why)
    {
        using var ends = new BothEnds(new TestApp("Auto", off));

        Assert.Equal("SocketConnection", ends.Connection.GetType().Name);
        Assert.Equal(1, ends.App.Log.Count("TcpKv"));
        Assert.True(ends.App.Log.Has($"TcpKv is off, since {why}"));
    }

    [Theory]
    [InlineData("Enabled=false", "MaxConnectionsPerAddress")]
    [InlineData("Enabled=false", "Ports:0:MaxConnectionsPerAddress")]
    [InlineData("Enabled=false", "MaxConnections")]
    [InlineData("Enabled=false", "MaxBufferMb")]
    [InlineData("Enabled=false", "Backlog")]
    [InlineData("Model=Kestrel", "MaxConnectionsPerAddress")]
    [InlineData("Model=Kestrel", "MaxConnections")]
    public void Turned_off_it_starts_with_a_limit_and_warns_that_the_limit_is_lifted(string off, string limit)
    {
        using TestApp app = new TestApp("Auto", off, $"{limit}=1").Listen().Start(web => web.Run(context => context.ReplyAsync("hello")));

        Assert.All([app.Connect(), app.Connect()], peer => Assert.Equal("hello", peer.Get("/")));
        Assert.Equal(1, app.Log.Count($"TcpServer:{limit} {Lifted}"));
    }

    [Theory]
    [InlineData("Enabled=false", "TrustedProxies")]
    [InlineData("Enabled=false", "Ports:0:TrustedProxies")]
    [InlineData("Model=Kestrel", "TrustedProxies")]
    public void Turned_off_it_refuses_to_start_for_clients_that_send_a_PROXY_header(string off, string proxies)
    {
        using TestApp app = new TestApp("Auto", off, $"{proxies}=127.0.0.1").Listen();

        Assert.Contains("PROXY header", Assert.Throws<TcpServerStartException>(() => app.Start()).Message);
    }

    [Fact]
    public void Disabled_it_changes_none_of_Kestrels_socket_options()
    {
        using TestApp app = new TestApp(Contenders.Kestrel, "Enabled=false", "InlineCompletions=true", "Backlog=9").Listen().Start();

        SocketTransportOptions sockets = app.App.Services.GetRequiredService<IOptions<SocketTransportOptions>>().Value;
        Assert.Equal((new SocketTransportOptions().Backlog, false), (sockets.Backlog, sockets.UnsafePreferInlineScheduling));
    }
}
