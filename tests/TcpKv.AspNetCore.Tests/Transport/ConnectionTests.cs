using System.IO.Pipelines;
using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Http.Features;

namespace TcpKv.AspNetCore.Tests.Transport;

public sealed class ConnectionTests
{
    [Theory, EveryTransport]
    public void Both_endpoints_are_known_also_on_a_wildcard_port_and_after_a_reset(string transport)
    {
        using var ends = new BothEnds(new TestApp(transport), new IPEndPoint(IPAddress.Any, 0));
        ConnectionContext connection = ends.Connection;
        (EndPoint?, EndPoint?) expected = (ends.Client.Socket.LocalEndPoint, ends.App.EndPoint);
        ends.Client.Reset();
        connection.ConnectionClosed.Done();

        Assert.Equal(expected, (connection.RemoteEndPoint, connection.LocalEndPoint));
    }

    [Theory, EveryDispatch]
    public void Features_are_there_and_can_be_replaced(string transport)
    {
        using var ends = new BothEnds(transport);
        IFeatureCollection features = ends.Connection.Features;
        ends.Connection.Items["key"] = "value";

        Assert.Equal("value", features.GetRequiredFeature<IConnectionItemsFeature>().Items["key"]);
        Assert.Equal(ends.Connection.ConnectionId, features.GetRequiredFeature<IConnectionIdFeature>().ConnectionId);
        Assert.Same(ends.Connection.Transport, features.GetRequiredFeature<IConnectionTransportFeature>().Transport);
        Assert.NotNull(features.GetRequiredFeature<IMemoryPoolFeature>().MemoryPool);
        Assert.Contains(features, feature => feature.Key == typeof(IConnectionHeartbeatFeature));
        Assert.Null(features.Get<ITlsHandshakeFeature>());

        int revision = features.Revision;
        features.Set("ours");
        features.Set<IConnectionIdFeature>(null);
        Assert.Equal(("ours", null), (features.Get<string>(), features.Get<IConnectionIdFeature>()));
        Assert.NotEqual(revision, features.Revision);
    }

    [Theory, EveryTransport]
    public void Socket_feature_sets_options_on_the_real_socket_and_ends_with_it(string transport)
    {
        using var ends = new BothEnds(transport);
        Socket socket = ends.Connection.Features.GetRequiredFeature<IConnectionSocketFeature>().Socket;
        Assert.True(socket.NoDelay);
        socket.NoDelay = false;
        Assert.False(socket.NoDelay);
        Assert.Equal(ends.Client.Socket.LocalEndPoint, socket.RemoteEndPoint);

        ends.Connection.Abort();
        ends.Client.WaitUntilClosed();
        Wait.Until(() => socket.SafeHandle.IsClosed, "the socket to be disposed");
    }

    [Theory, EveryPairing]
    public void Abort_resets_the_client_and_ends_what_is_pending(string transport)
    {
        using var ends = new BothEnds(transport);
        Task<ReadResult> read = ends.Input.ReadAsync().AsTask();
        Task<FlushResult> flush = ends.FillOutput();
        ends.Client.Receive(1);
        var reason = new ConnectionAbortedException("enough");
        ends.Connection.Abort(reason);

        Assert.Same(reason, Assert.Throws<ConnectionAbortedException>(() => read.Done()));
        flush.Done();
        ends.Connection.ConnectionClosed.Done();
        Assert.False(ends.Client.WaitUntilClosed());
    }

    [Theory, EveryTransport]
    public void Abort_still_works_after_the_handler_has_returned_with_output_stuck(string transport)
    {
        using var ends = new BothEnds(transport);
        _ = ends.FillOutput();
        ConnectionContext connection = ends.Connection;
        ends.Return();
        ends.Client.Receive(1);

        connection.Abort();
        Assert.False(ends.Client.WaitUntilClosed());
    }

    [Theory, EveryTransport]
    public void ConnectionClosed_fires_when_the_handler_returns_and_a_failing_callback_is_only_logged(string transport)
    {
        using var ends = new BothEnds(transport);
        ends.Connection.ConnectionClosed.Register(() => throw new InvalidDataException("from the callback"));
        ends.Return();

        Assert.True(ends.Client.WaitUntilClosed());
        Wait.Until(() => ends.App.Log.Has("from the callback"), "the error in the log");
    }

    [Theory, EveryTransport]
    public void Engine_time_outs_cut_nothing_off(string transport)
    {
        string[] brief = ["IdleTimeoutSeconds=0.01", "FrameTimeoutSeconds=0.01", "SendTimeoutSeconds=0.01", "FinishTimeoutSeconds=0.01"];
        using var ends = new BothEnds(transport, brief);
        ends.Client.Send("half a frame");
        ends.Input.AdvanceTo(ends.Read(12).Buffer.Start);
        Assert.True(ends.Client.IsSilentFor(TimeSpan.FromMilliseconds(120)));

        ends.Client.HalfClose();
        Task flush = ends.FillOutput();
        Thread.Sleep(120);
        Assert.False(flush.IsCompleted);
        ends.Return();
        Assert.Equal(BothEnds.FillBytes, ends.CountReceived());
    }

    [Theory, EveryPairing]
    public void Stop_frees_the_port_tells_the_application_and_waits_for_it(string transport)
    {
        using var ends = new BothEnds(transport);
        CancellationToken asked = ends.Connection.Features.GetRequiredFeature<IConnectionLifetimeNotificationFeature>().ConnectionClosedRequested;
        Task stopped = ends.App.StopAsync();
        asked.Done();

        Assert.Throws<SocketException>(() => ends.App.Connect());
        ends.Client.Send("question");
        Assert.Equal("question", BothEnds.Text(ends.Read(8)));
        Assert.False(stopped.IsCompleted);

        ends.Write("answer");
        ends.Return();
        stopped.Done();
        Assert.Equal("answer"u8, ends.Client.ReceiveToEnd());
    }

    [Theory, EveryTransport]
    public void Stop_that_runs_out_of_time_aborts_what_remains(string transport)
    {
        using TestApp app = new TestApp(transport).Listen(port => port.Run(Samples.EchoAsync)).Start();
        Peer client = app.Connect();
        client.Send("a\n");
        client.ReceiveLine();

        app.StopAsync(new CancellationToken(canceled: true)).Done();
        Assert.False(client.WaitUntilClosed());
    }

    [Theory, EveryDispatch]
    public void AsyncLocal_stays_with_its_connection(string transport)
    {
        var owner = new AsyncLocal<string>();
        using TestApp app = new TestApp(transport).Listen(port => port.Run(async connection =>
        {
            for (ReadResult read; !(read = await connection.Transport.Input.ReadAsync()).IsCompleted;)
            {
                owner.Value ??= BothEnds.Text(read);
                connection.Transport.Input.AdvanceTo(read.Buffer.End);
                await connection.Transport.Output.WriteAsync(System.Text.Encoding.UTF8.GetBytes(owner.Value));
            }
        })).Start();

        Peer[] clients = [.. Enumerable.Range(0, 4).Select(_ => app.Connect())];
        for (int round = 0; round < 3; round++)
        {
            foreach ((int index, Peer client) in clients.Index())
            {
                client.Send($"client {index} round {round}\n");
                Assert.Equal($"client {index} round 0", client.ReceiveLine());
            }
        }
    }
}
