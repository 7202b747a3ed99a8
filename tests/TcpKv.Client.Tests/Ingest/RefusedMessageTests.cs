using System.Net;
using System.Net.Sockets;
using TcpKv.Wire;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Client.Tests.Ingest;

public sealed class RefusedMessageTests
{
    private static readonly IngestClientOptions Eager = new() { MaxReconnectDelay = TimeSpan.FromMilliseconds(50), CloseTimeout = Wait.Limit };

    public enum Closing
    {
        AtOnce,
        AfterFixedTime,
        AfterWholeMessage,
        AtOnceAndThenByChanceAfterHeader,
    }

    [Fact]
    public async Task On_every_model_a_message_over_the_servers_limit_is_named_and_the_others_are_delivered_once() =>
        await Task.WhenAll(Contenders.Production.Select(async contender =>
        {
            using TestServer server = Start(contender, "--AdminPort", "0");
            await using var client = new IngestClient(AddressOf(server), Eager);
            foreach ((ulong id, int bytes) in ((ulong, int)[])[(1, 4), (71, 5), (2, 4), (72, 500_000), (3, 0)])
                await client.SendAsync(id, new byte[bytes]);

            var error = await Assert.ThrowsAsync<TcpKvServerException>(() => client.FlushAsync());
            await client.SendAsync(4, new byte[4]);
            await client.FlushAsync();

            Assert.EndsWith("id 71 (5 bytes), id 72 (500000 bytes).", error.Message);
            Assert.Equal((4L, 0L), (client.Acknowledged, client.Unacknowledged));
            Assert.Equal(4, server.Metric("tcpkv_requests_total"));
        }));

    [Fact]
    public async Task A_producer_that_never_flushes_is_told_by_its_next_send_or_by_disposing()
    {
        using TestServer server = Start(Contenders.EventLoop);
        await using IngestClient sending = new(AddressOf(server), Eager), disposing = new(AddressOf(server), Eager);
        await sending.SendAsync(71, new byte[5]);
        await disposing.SendAsync(72, new byte[5]);

        Assert.Contains("id 72", (await Assert.ThrowsAsync<TcpKvServerException>(() => disposing.DisposeAsync().AsTask())).Message);
        await Wait.UntilAsync(() => Task.FromResult(sending.Unacknowledged == 0), "the refusal");
        Assert.Contains("id 71", Assert.Throws<TcpKvServerException>(() => sending.TrySend(1, [])).Message);
        Assert.True(sending.TrySend(1, []));
    }

    [Fact]
    public async Task A_message_waits_for_a_server_that_is_full()
    {
        using TestServer server = Start(Contenders.EventLoop, "--MaxConnections", "1", "--AdminPort", "0");
        await using var client = new IngestClient(AddressOf(server), Eager);
        using (Peer holder = server.Connect("Ingest"))
        {
            holder.Deliver(0, 1);
            await client.SendAsync(1, new byte[4]);
            await Wait.UntilAsync(() => Task.FromResult(server.Metric("tcpkv_connections_refused_total") >= 6), "six attempts");
        }

        await client.FlushAsync();
        Assert.Equal(1, client.Acknowledged);
    }

    [Fact]
    public async Task A_port_that_wants_TLS_or_a_PROXY_header_is_not_taken_for_a_refusal()
    {
        using var folder = new TempFolder();
        await Task.WhenAll(((string[][])[[.. TestAuthority.Shared.ServerOptions(folder)], ["--TrustedProxies", "127.0.0.1"]]).Select(async options =>
        {
            using TestServer server = Start(Contenders.EventLoop, options);
            var client = new IngestClient(AddressOf(server), new() { MaxReconnectDelay = Eager.MaxReconnectDelay, CloseTimeout = TimeSpan.FromSeconds(2) });
            await client.SendAsync(1, new byte[4]);

            Assert.StartsWith("1 message was", (await Assert.ThrowsAsync<TcpKvTimeoutException>(() => client.DisposeAsync().AsTask())).Message);
        }));
    }

    /// <summary>
    /// A failed log, a proxy with no server behind it, a server that fails at each commit, and a failed log behind an
    /// unsteady link.
    /// </summary>
    [Theory, InlineData(Closing.AtOnce), InlineData(Closing.AfterFixedTime), InlineData(Closing.AfterWholeMessage)]
    [InlineData(Closing.AtOnceAndThenByChanceAfterHeader)]
    public async Task No_message_is_given_up_for_a_close_that_its_size_did_not_cause(Closing closing)
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", ((IPEndPoint)listener.LocalEndpoint).Port), Eager);
        await client.SendAsync(9, PayloadOf(9));
        byte[] received = new byte[Messages(9, 1).Length];

        // As many as it takes to find a refusal.
        int attempts = closing == Closing.AtOnceAndThenByChanceAfterHeader ? 6 : 4;
        for (int attempt = 0; attempt < attempts; attempt++)
        {
            using var closed = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
            if (closing == Closing.AfterFixedTime)
                await Task.Delay(200);
            else if (closing == Closing.AfterWholeMessage)
                await closed.ReadExactlyAsync(received);
            else if (closing == Closing.AtOnceAndThenByChanceAfterHeader && attempt >= 2)
                await closed.ReadExactlyAsync(received.AsMemory(0, IngestFrame.HeaderBytes));

            closed.Socket.Shutdown(SocketShutdown.Send);
            await closed.CopyToAsync(Stream.Null).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing | ConfigureAwaitOptions.ContinueOnCapturedContext);
        }

        using var served = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
        await served.ReadExactlyAsync(received);
        await served.WriteAsync(Ack(9, 0));
        await client.FlushAsync();

        Assert.Equal(Messages(9, 1), received);
    }

    /// <summary>A proxy that sweeps for idle connections closes each after a silence of its own length.</summary>
    [Fact]
    public async Task No_message_is_given_up_for_a_peer_that_closes_after_a_silence()
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", ((IPEndPoint)listener.LocalEndpoint).Port), Eager);
        await client.SendAsync(9, PayloadOf(9));
        byte[] received = new byte[Messages(9, 1).Length];

        foreach (int silenceMs in (int[])[100, 150, 75, 150, 300])
        {
            using var closed = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
            while (closed.Socket.Poll(TimeSpan.FromMilliseconds(silenceMs), SelectMode.SelectRead) && closed.Socket.Receive(received) > 0)
                continue;

            closed.Socket.Shutdown(SocketShutdown.Send);
            await closed.CopyToAsync(Stream.Null).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing | ConfigureAwaitOptions.ContinueOnCapturedContext);
        }

        using var served = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
        await served.ReadExactlyAsync(received);
        await served.WriteAsync(Ack(9, 0));
        await client.FlushAsync();

        Assert.Equal(1, client.Acknowledged);
    }

    /// <summary>A short FrameTimeoutSeconds ends every connection on which the header comes slowly.</summary>
    [Fact]
    public async Task After_a_slow_header_was_cut_short_the_message_is_sent_at_full_speed()
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", ((IPEndPoint)listener.LocalEndpoint).Port), Eager);
        await client.SendAsync(9, PayloadOf(9));
        byte[] received = new byte[Messages(9, 1).Length];
        for (int attempt = 0; attempt < 2; attempt++)
            (await listener.AcceptSocketAsync().WaitAsync(Wait.Limit)).Dispose();

        using var served = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
        int firstBytes = await served.ReadAsync(received);
        await served.ReadExactlyAsync(received.AsMemory(firstBytes));
        await served.WriteAsync(Ack(9, 0));

        Assert.Equal(received.Length, firstBytes);
    }

    private static ServerAddress AddressOf(TestServer server) => new("127.0.0.1", server.Port("Ingest"));

    private static TestServer Start(string contender, params string[] options) =>
        TestServer.Start(contender, ["--IngestPort", "0", "--DiscardIngest", "true", "--MaxValueBytes", "4", .. options]);
}
