namespace TcpKv.Client.Tests.Ingest;

public sealed class RefusedMessageTests
{
    private static readonly IngestClientOptions Eager = new() { MaxReconnectDelay = TimeSpan.FromMilliseconds(50), CloseTimeout = Wait.Limit };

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

    private static ServerAddress AddressOf(TestServer server) => new("127.0.0.1", server.Port("Ingest"));

    private static TestServer Start(string contender, params string[] options) =>
        TestServer.Start(contender, ["--IngestPort", "0", "--DiscardIngest", "true", "--MaxValueBytes", "4", .. options]);
}
