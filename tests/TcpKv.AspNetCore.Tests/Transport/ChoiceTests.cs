using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;

namespace TcpKv.AspNetCore.Tests.Transport;

/// <summary>Which transport serves an endpoint, and what the engine's settings do under Kestrel.</summary>
public sealed class ChoiceTests
{
    [Theory, EveryTransport]
    public void The_model_that_is_named_is_the_one_that_serves(string transport)
    {
        using var ends = new BothEnds(transport);

        Assert.Equal(transport == Contenders.Kestrel ? "SocketConnection" : "TransportConnection", ends.Connection.GetType().Name);
    }

    [Fact]
    public void An_endpoint_that_the_engine_cannot_serve_stays_on_Kestrels_transport()
    {
        var app = new TestApp(Contenders.EventLoop);
        app.Builder.WebHost.UseSockets(sockets => sockets.CreateBoundListenSocket = endPoint => SocketTransportOptions.CreateDefaultBoundListenSocket(endPoint));

        using var ends = new BothEnds(app);

        Assert.Equal("SocketConnection", ends.Connection.GetType().Name);
        Assert.True(app.Log.Has("stays on Kestrel's own transport"));
    }

    [Theory, EveryTransport]
    public void Tcp_and_unix_endpoints_are_served_side_by_side_and_a_taken_port_is_Kestrels_usual_error(string transport)
    {
        using var folder = new TempFolder();
        var path = new UnixDomainSocketEndPoint(folder.File("socket"));
        using TestApp app = new TestApp(transport).Listen(port => port.Run(Samples.EchoAsync)).Listen(port => port.Run(Samples.EchoAsync), path).Start();
        using var local = new Peer(path);

        foreach (Peer peer in new[] { local, app.Connect() })
        {
            peer.Send("hello\n");
            Assert.Equal("hello", peer.ReceiveLine());
        }
        using TestApp second = new TestApp(transport).Listen(endPoint: app.EndPoint);
        Assert.IsType<AddressInUseException>(Assert.Throws<IOException>(() => second.Start()).InnerException);
    }

    [Theory, EveryTransport(Reference = false)]
    public void Behind_a_trusted_proxy_an_https_request_has_the_clients_address(string transport)
    {
        using TestApp app = new TestApp(transport, "TrustedProxies=127.0.0.1")
            .Listen(port => port.UseHttps(Samples.Certificate))
            .Start(web => web.Run(context => context.Response.WriteAsync($"{context.Connection.RemoteIpAddress}")));
        Peer proxy = app.Connect();

        proxy.Send(ProxyHeaders.Binary(IPEndPoint.Parse("192.0.2.1:4000")));
        proxy.StartTls(Samples.TrustingOurCertificate).Send("GET / HTTP/1.0\r\n\r\n");

        Assert.EndsWith("192.0.2.1", System.Text.Encoding.ASCII.GetString(proxy.ReceiveToEnd()));
    }

    // It waits for seconds, so it runs only on one model with loops and on one without.
    [LoopTheory, InlineData(Contenders.Auto), InlineData(Contenders.ThreadPerConnection)]
    public void Input_that_the_application_keeps_counts_against_the_budget(string transport)
    {
        using TestApp app = new TestApp(transport, "MaxBufferMb=1").Listen(port => port.Run(HoardAsync)).Start();

        foreach (Peer peer in new[] { app.Connect(), app.Connect(), app.Connect() })
            _ = peer.Socket.SendAsync(new byte[900_000]);

        Wait.Until(() => app.Log.Has("MaxBufferMb (1) is used up"), "a holder to be closed");

        static async Task HoardAsync(ConnectionContext connection) => await connection.Transport.Input.ReadAtLeastAsync(1 << 20);
    }

    [Theory, EveryTransport(Reference = false)]
    public void An_idle_connection_counts_for_nothing_against_the_budget(string transport)
    {
        using var ends = new BothEnds(transport);
        ends.Client.Send("request");
        ends.Input.AdvanceTo(ends.Read(7).Buffer.End);
        ends.Write("reply");
        ends.Client.Receive(5);

        using var metrics = new AppMetrics(ends.App);
        Wait.Until(() => metrics.Series["tcpkv.buffers.used"] == 0, "the budget to be empty");
    }

    [Theory, EveryTransport]
    public void Uploads_that_queue_for_the_application_all_finish_though_they_outgrow_the_budget(string transport)
    {
        const int UploadBytes = 1_500_000;
        using var limiter = new SemaphoreSlim(2);
        using TestApp app = new TestApp(transport, "MaxBufferMb=1").Listen(port => port.Run(async connection =>
        {
            await limiter.WaitAsync();
            connection.Transport.Input.AdvanceTo((await connection.Transport.Input.ReadAtLeastAsync(UploadBytes)).Buffer.End);
            limiter.Release();
            await connection.Transport.Output.WriteAsync("read\n"u8.ToArray());
        })).Start();
        Peer[] peers = [.. Enumerable.Range(0, 12).Select(_ => app.Connect())];

        foreach (Peer peer in peers) _ = peer.Socket.SendAsync(new byte[UploadBytes]);

        Assert.All(peers, peer => Assert.Equal("read", peer.ReceiveLine()));
    }
}
