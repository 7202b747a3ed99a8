using System.IO.Pipelines;
using System.Net;
using System.Net.Sockets;
using System.Reflection;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using TcpKv.AspNetCore.Transport;

namespace TcpKv.AspNetCore.Tests.Transport;

/// <summary>The edges of a connection's life, each beside Kestrel's own sockets.</summary>
public sealed class ParityTests
{
    [Theory, EveryTransport]
    public void A_second_writer_that_waits_costs_that_connection_and_no_more(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<FlushResult> first = ends.FillOutput();
        Task<FlushResult> second = ends.Output.WriteAsync(new byte[10]).AsTask();

        Assert.Throws<InvalidOperationException>(() => first.Done());
        Assert.Throws<InvalidOperationException>(() => second.Done());
        Assert.False(ends.Client.WaitUntilClosed());
    }

    [Theory, EveryPairing]
    public void Abort_with_no_reason_delivers_what_the_socket_has_taken_and_closes_in_order(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<ReadResult> read = ends.Input.ReadAsync().AsTask();
        ends.Write("all of it");
        Assert.False(ends.Client.IsSilentFor(Wait.Limit));

        ends.Connection.Abort(null!);

        Assert.Equal("all of it"u8, ends.Client.ReceiveToEnd());
        Assert.Equal("The Socket transport's send loop completed gracefully.", Assert.Throws<ConnectionAbortedException>(() => read.Done()).Message);
    }

    [Theory, EveryTransport]
    public void With_FinOnError_an_abort_for_a_reason_closes_in_order(string transport)
    {
        TestApp app = new TestApp(transport).Listen(port => port.Run(connection =>
        {
            connection.Abort(new ConnectionAbortedException("enough"));
            return Task.CompletedTask;
        }));
        // The switch is the whole process's, so this sets what each transport has read it into.
        SocketTransportOptions sockets = app.App.Services.GetRequiredService<IOptions<SocketTransportOptions>>().Value;
        typeof(SocketTransportOptions).GetProperty("FinOnError", BindingFlags.Instance | BindingFlags.NonPublic)!.SetValue(sockets, true);
        app.App.Services.GetRequiredService<TransportSettings>().FinOnError = true;

        using (app.Start()) Assert.True(app.Connect().WaitUntilClosed());
    }

    [Theory, EveryTransport]
    public void Socket_options_are_the_applications_and_keep_alive_is_off(string transport)
    {
        var app = new TestApp(transport);
        app.Builder.WebHost.UseSockets(sockets => sockets.NoDelay = false);
        using var ends = new BothEnds(app);
        Socket socket = SocketOf(ends);

        Assert.False(socket.NoDelay);
        Assert.Equal(0, socket.GetSocketOption(SocketOptionLevel.Socket, SocketOptionName.KeepAlive));
    }

    [Theory, EveryTransport]
    public void After_a_reset_the_socket_still_works_and_the_read_has_its_cause(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<ReadResult> read = ends.Input.ReadAsync().AsTask();
        EndPoint? client = ends.Client.Socket.LocalEndPoint;
        ends.Client.Reset();

        var cause = Assert.IsType<SocketException>(Assert.Throws<ConnectionResetException>(() => read.Done()).InnerException);
        ends.Connection.ConnectionClosed.Done();
        Socket socket = SocketOf(ends);
        socket.NoDelay = false;

        Assert.Equal((SocketError.ConnectionReset, client), (cause.SocketErrorCode, socket.RemoteEndPoint));
        ends.Return();
        Wait.Until(() => socket.SafeHandle.IsClosed, "the socket to be disposed");
    }

    [Theory, EveryTransport]
    public void The_application_can_send_on_the_socket_shut_it_down_and_close_it(string transport)
    {
        using var ends = new BothEnds(transport);
        Socket socket = SocketOf(ends);
        byte[] bytes = Samples.Bytes(150_000);
        socket.SendBufferSize = 200_000;

        socket.Send(bytes);
        socket.Shutdown(SocketShutdown.Send);
        socket.Dispose();

        ends.Connection.ConnectionClosed.Done();
        Assert.Equal(bytes, ends.Client.ReceiveToEnd());
    }

    [Theory, EveryPairing(Reference = false)]
    public void What_was_flushed_just_before_an_abort_has_left(string transport)
    {
        using TestApp app = new TestApp(transport).Listen(port => port.Run(async connection =>
        {
            ValueTask<ReadResult> request = connection.Transport.Input.ReadAsync();
            await connection.Transport.Output.WriteAsync("ready\n"u8.ToArray());
            await request;
            await connection.Transport.Output.WriteAsync("bye\n"u8.ToArray());
            connection.Abort();
        })).Start();
        Peer client = app.Connect();
        client.ReceiveLine();

        client.Send("go");
        Assert.Equal("bye", client.ReceiveLine());
    }

    [Theory, EveryTransport]
    public void Kestrels_debug_events_tell_of_a_connections_life(string transport)
    {
        var app = new TestApp(transport);
        app.Builder.Logging.AddFilter("Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets", LogLevel.Debug);
        app.Builder.WebHost.UseSockets(sockets => sockets.MaxReadBufferSize = 100);
        using var ends = new BothEnds(app);

        ends.Client.Send(new byte[200]);
        Expect("paused.");
        ends.Input.AdvanceTo(ends.Read(200).Buffer.End);
        Expect("resumed.");
        ends.Client.HalfClose();
        Expect("received FIN.");
        ends.Connection.Abort(new ConnectionAbortedException("enough"));
        Expect("sending RST because: \"enough\"");
        Assert.Matches("^[0-9A-V]{13}$", ends.Connection.ConnectionId);

        void Expect(string text) => Wait.Until(() => app.Log.Has($"Connection id \"{ends.Connection.ConnectionId}\" {text}"), text);
    }

    [Theory, EveryTransport]
    public void A_connection_on_a_unix_socket_has_both_its_addresses(string transport)
    {
        using var folder = new TempFolder();
        var path = new UnixDomainSocketEndPoint(folder.File("socket"));
        var seen = new TaskCompletionSource<(EndPoint?, EndPoint?)>();
        using TestApp app = new TestApp(transport)
            .Listen(port => port.Run(connection => Task.FromResult(seen.TrySetResult((connection.LocalEndPoint, connection.RemoteEndPoint)))), path)
            .Start();
        using var client = new Peer(path);

        (EndPoint? local, EndPoint? remote) = seen.Task.Done();
        Assert.Equal((path.ToString(), ""), (local?.ToString(), Assert.IsType<UnixDomainSocketEndPoint>(remote).ToString()));
    }

    [LoopFact]
    public void A_linger_time_on_the_socket_holds_up_no_other_connection()
    {
        byte[] body = new byte[100_000];
        Socket? shared = null;
        using TestApp app = new TestApp("Auto Auto 1").Listen().Start(web => web.Run(async context =>
        {
            if (context.Request.Path != "/linger") return;

            Socket socket = context.Features.GetRequiredFeature<IConnectionSocketFeature>().Socket;
            (socket.SendBufferSize, socket.LingerState) = (2 * body.Length, new LingerOption(true, 600));
            context.Response.ContentLength = body.Length;
            await context.Response.Body.WriteAsync(body);
            shared = socket;
        }));
        using var slow = new Socket(SocketType.Stream, ProtocolType.Tcp) { ReceiveBufferSize = 4096 };
        slow.Connect(app.EndPoint);
        using var stream = new NetworkStream(slow);
        stream.Write("GET /linger HTTP/1.1\r\nHost: a\r\n\r\n"u8);
        Wait.Until(() => shared is not null, "the reply");

        slow.Shutdown(SocketShutdown.Send);
        Wait.Until(() => shared!.SafeHandle.IsClosed, "the close");

        Assert.Equal("", app.Connect().Get("/"));
        using var received = new MemoryStream();
        stream.CopyTo(received);
        Assert.Equal(body, received.ToArray()[^body.Length..]);
    }

    private static Socket SocketOf(BothEnds ends) => ends.Connection.Features.GetRequiredFeature<IConnectionSocketFeature>().Socket;
}
