using System.Net;
using System.Net.Sockets;

namespace TcpKv.Engine.Tests.Edge;

public sealed class InheritedSocketTests
{
    [Theory, EveryModel(Tls = false)]
    public void A_client_that_comes_between_two_servers_is_served_by_the_second(string model)
    {
        using var folder = new TempFolder();
        foreach (EndPoint address in new EndPoint[] { new IPEndPoint(IPAddress.Loopback, 0), new UnixDomainSocketEndPoint(folder.File("socket")) })
        {
            using var socket = new Socket(address.AddressFamily, SocketType.Stream, ProtocolType.Unspecified);
            socket.Bind(address);
            using (Start(model, socket))
            {
                using var early = new Peer(socket.LocalEndPoint!);
                Assert.Equal("first", early.Ask("first"));
            }

            using var between = new Peer(socket.LocalEndPoint!);
            between.Send("second\n");

            // The runtime, which Kestrel accepts through, watches a descriptor only once in a process.
            using (Start(model == Contenders.Kestrel ? Contenders.EventLoop : model, socket)) Assert.Equal("second", between.ReceiveLine());
        }
    }

    [Theory, EveryContender(Baseline = false)]
    public async Task Restarts_under_a_stream_of_clients_lose_none(string model)
    {
        using var socket = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        socket.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        TcpServer server = Start(model, socket, drainSeconds: 60);
        using var enough = new CancellationTokenSource();
        int served = 0;
        Task clients = Task.WhenAll(Enumerable.Range(0, 3).Select(_ => Task.Factory.StartNew(Visit, TaskCreationOptions.LongRunning)));

        for (int restart = 0; restart < 3; restart++)
        {
            int before = served;
            Wait.Until(() => served > before + 10 || clients.IsCompleted, "some clients");
            await server.DisposeAsync();
            server = Start(model, socket, drainSeconds: 60);
        }
        await enough.CancelAsync();
        await using (server) await clients;

        void Visit()
        {
            while (!enough.IsCancellationRequested)
            {
                using var peer = new Peer(socket.LocalEndPoint!);
                Assert.Equal("hello", peer.Ask("hello"));
                Interlocked.Increment(ref served);
            }
        }
    }

    [Fact]
    public void A_socket_that_is_not_bound_is_refused()
    {
        using var socket = new Socket(SocketType.Stream, ProtocolType.Tcp);

        Assert.Contains("bound", Assert.Throws<ArgumentException>(() => Start(Contenders.EventLoop, socket)).Message);
    }

    private static TcpServer Start(string model, Socket socket, double drainSeconds = 0)
    {
        TcpServerOptions options = ScriptServer.OptionsFor(model);
        options.DrainTimeoutSeconds = drainSeconds;
        var server = new TcpServer(options);
        server.Listen(socket, () => new ScriptHandler(new ScriptState()));
        server.Start();
        return server;
    }
}
