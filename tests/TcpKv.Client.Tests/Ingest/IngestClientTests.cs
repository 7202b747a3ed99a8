using System.Net;
using System.Net.Sockets;
using CsCheck;
using TcpKv.Wire;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Client.Tests.Ingest;

public sealed class IngestClientTests : IDisposable
{
    private static readonly TimeSpan Short = TimeSpan.FromMilliseconds(200);

    private readonly TcpListener _fakeServer = new(IPAddress.Loopback, 0);

    public IngestClientTests() => _fakeServer.Start();

    private ServerAddress FakeAddress => new("127.0.0.1", ((IPEndPoint)_fakeServer.LocalEndpoint).Port);

    [Fact]
    public async Task Concurrent_senders_get_every_message_through_a_small_window_once()
    {
        using var server = TestServer.Start(Contenders.Auto, "--IngestPort", "0", "--DiscardIngest", "true", "--AckIntervalMs", "1", "--AdminPort", "0");
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", server.Port("Ingest")), new() { MaxWindowBytes = 20_000 });

        await Parallel.ForEachAsync(Ids(0, 20_000), (id, cancellation) => client.SendAsync(id, PayloadOf(id), cancellation));
        await client.SendAsync(0, new byte[1 << 20]);
        await client.FlushAsync();

        Assert.Equal((20_001L, 0L), (client.Acknowledged, client.Unacknowledged));
        Assert.Equal(20_001, server.Metric("tcpkv_requests_total"));
    }

    /// <summary>The code in docs/protocols/ingest.md.</summary>
    [Fact]
    public async Task The_manuals_example_delivers_its_messages()
    {
        using var server = TestServer.Start(Contenders.Auto, "--IngestPort", "0", "--DiscardIngest", "true");
        string address = server.EndPoint("Ingest").ToString();

        await using var client = new IngestClient(ServerAddress.Parse(address));
        for (ulong id = 0; id < 1000; id++)
            await client.SendAsync(id, "21.5 C"u8.ToArray());
        await client.FlushAsync();

        Assert.Equal(1000, client.Acknowledged);
    }

    [Fact]
    public async Task After_a_reconnect_only_the_unacknowledged_are_sent_again()
    {
        await using var client = new IngestClient(FakeAddress);
        Send(client, 0, 5);
        using (NetworkStream first = await AcceptAsync(expecting: Messages(0, 5)))
            await first.WriteAsync((byte[])[.. Ack(1, 1), .. Ack(4, 2)[..7]]);

        using NetworkStream second = await AcceptAsync(expecting: Messages(2, 3));
        Task flush = client.FlushAsync();
        Assert.False(flush.IsCompleted);
        foreach (byte one in Ack(4, 2))
            second.WriteByte(one);

        await flush;
        Assert.Equal(5, client.Acknowledged);
    }

    [Fact]
    public async Task A_full_window_holds_the_sender_back_until_an_ack()
    {
        await using var client = new IngestClient(FakeAddress, new() { MaxWindowBytes = Messages(0, 2).Length });
        Send(client, 0, 2);
        using NetworkStream connection = await AcceptAsync(expecting: Messages(0, 2));

        Assert.False(client.TrySend(2, PayloadOf(2)));
        Task waiting = client.SendAsync(2, PayloadOf(2)).AsTask();
        Assert.False(waiting.IsCompleted);
        await connection.WriteAsync(Ack(0, 0));

        await waiting;
        await ExpectAsync(connection, Messages(2, 1));
        await connection.WriteAsync(Ack(2, 1));
        await client.FlushAsync();
    }

    [Theory, InlineData(2UL, 1U), InlineData(1UL, 2U), InlineData(3UL, 3U), InlineData(2UL, uint.MaxValue)]
    public async Task An_ack_that_does_not_add_up_ends_the_client_and_counts_for_nothing(ulong id, uint skipped)
    {
        await using var client = new IngestClient(FakeAddress);
        Send(client, 0, 3);
        using NetworkStream connection = await AcceptAsync(expecting: Messages(0, 3));

        await connection.WriteAsync(Ack(id, skipped));

        await Assert.ThrowsAsync<TcpKvProtocolException>(() => client.FlushAsync());
        Assert.Throws<TcpKvProtocolException>(() => client.TrySend(3, []));
        Assert.StartsWith("3 messages", (await Assert.ThrowsAsync<TcpKvProtocolException>(() => client.DisposeAsync().AsTask())).Message);
    }

    [Fact]
    public async Task A_silent_connection_times_the_flush_out_and_is_replaced_with_nothing_lost()
    {
        await using var client = new IngestClient(FakeAddress, new() { AckTimeout = TimeSpan.FromMilliseconds(500) });
        Send(client, 0, 2);

        await Assert.ThrowsAsync<TcpKvTimeoutException>(() => client.FlushAsync());

        using NetworkStream silent = await AcceptAsync(expecting: Messages(0, 2)), next = await AcceptAsync(expecting: Messages(0, 2));
        await next.WriteAsync(Ack(1, 1));
        Wait.Until(() => client.Acknowledged == 2, "the acknowledgement");
    }

    [Fact]
    public async Task A_payload_over_the_limit_is_refused_before_it_is_taken()
    {
        await using var client = new IngestClient(FakeAddress, new() { MaxPayloadBytes = 4 });

        Assert.Contains("MaxPayloadBytes is 4", Assert.Throws<ArgumentException>(() => client.TrySend(0, new byte[5])).Message);
        Assert.Equal(0, client.Unacknowledged);
    }

    [Fact]
    public async Task Disposing_waits_for_the_last_ack_and_then_refuses_calls()
    {
        var client = new IngestClient(FakeAddress, new() { CloseTimeout = Wait.Limit });
        Send(client, 0, 2);

        Task disposing = client.DisposeAsync().AsTask();
        using NetworkStream connection = await AcceptAsync(expecting: Messages(0, 2));
        await connection.WriteAsync(Ack(1, 1));
        await disposing;

        Assert.Equal(0, client.Unacknowledged);
        Assert.Throws<ObjectDisposedException>(() => client.TrySend(2, []));
    }

    [Fact]
    public async Task Disposing_releases_a_waiting_call_and_throws_with_the_number_left()
    {
        var client = new IngestClient(FakeAddress, new() { CloseTimeout = Short });
        Send(client, 0, 2);
        Task flush = client.FlushAsync();

        var error = await Assert.ThrowsAsync<TcpKvTimeoutException>(() => client.DisposeAsync().AsTask());

        Assert.StartsWith("2 messages were not acknowledged", error.Message);
        await Assert.ThrowsAsync<ObjectDisposedException>(() => flush);
        Assert.Equal(2, client.Unacknowledged);
    }

    [Fact]
    public void The_window_resends_exactly_the_unacknowledged_after_any_history() =>
        Gen.Select(Gen.Int[0, 40], Gen.Int[0, 40]).Array[1, 20].Sample(
            steps =>
            {
                var window = new IngestWindow();
                byte[] sent = new byte[32 * 1024];
                foreach ((int adds, int acks) in steps)
                {
                    foreach (ulong id in Ids((ulong)window.Added, adds))
                        window.Add(id, PayloadOf(id));
                    window.Rewind();
                    int waiting = (int)(window.Added - window.Acknowledged);
                    int length = window.TakeUnsent(sent);
                    Assert.Equal(Messages((ulong)window.Acknowledged, waiting), sent[..length]);

                    var ack = new IngestAck((ulong)(window.Acknowledged + acks), (uint)acks);
                    Assert.Equal(acks < waiting, window.TryAcknowledge(ack));
                }
            },
            seed: "0000000000000");

    public void Dispose() => _fakeServer.Dispose();

    private static void Send(IngestClient client, ulong first, int count) =>
        Assert.All(Ids(first, count), id => Assert.True(client.TrySend(id, PayloadOf(id))));

    private static async Task ExpectAsync(NetworkStream connection, byte[] expected)
    {
        byte[] received = new byte[expected.Length];
        await connection.ReadExactlyAsync(received).AsTask().WaitAsync(Wait.Limit);
        Assert.Equal(expected, received);
    }

    private async Task<NetworkStream> AcceptAsync(byte[] expecting)
    {
        Socket socket = await _fakeServer.AcceptSocketAsync().WaitAsync(Wait.Limit);
        socket.NoDelay = true;
        var connection = new NetworkStream(socket, ownsSocket: true);
        await ExpectAsync(connection, expecting);
        return connection;
    }
}
