using System.Net;
using System.Net.Sockets;
using TcpKv.Wire;

namespace TcpKv.Client.Tests.KeyValue;

public sealed class ConnectionTests : IDisposable
{
    // With no time-out to end a call, these tests show that the event itself does.
    private static readonly KeyValueClientOptions Options = new() { Timeout = Timeout.InfiniteTimeSpan };

    private readonly ScriptedServer _server = new();

    public void Dispose() => _server.Dispose();

    [Theory, InlineData(true), InlineData(false)]
    public async Task A_lost_connection_fails_every_waiting_call_and_none_is_sent_again(bool isReset)
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task[] waiting = [.. Enumerable.Range(0, 100).Select(index => client.SetAsync($"old {index}", "v"))];
        ScriptedConnection first = await _server.AcceptAsync();
        foreach (Task _ in waiting)
            await first.ReceivePartAsync();

        if (isReset)
            first.Reset();
        else
            first.Dispose();

        foreach (Task call in waiting)
            Assert.Equal(_server.Port, (await call.FailsWith<TcpKvConnectionException>()).Server.Port);
        Task<string?> next = client.GetStringAsync("new");
        Assert.Equal("new", (await (await _server.AcceptAsync()).AnswerWithKeyAsync()).Key);
        Assert.Equal("new", await next.Soon());
    }

    [Fact]
    public async Task Each_attempt_looks_the_name_up_again()
    {
        using var late = new ScriptedServer(listens: false);
        int lookUps = 0;
        using var client = new CoTcpClient($"store.test:{late.Port}", new()
        {
            Timeout = Timeout.InfiniteTimeSpan,
            MaxReconnectDelay = TimeSpan.FromMilliseconds(1),
            Resolve = (_, _) => ++lookUps == 1 ? throw new SocketException((int)SocketError.HostNotFound) : Task.FromResult(new[] { IPAddress.Loopback }),
        });

        Assert.StartsWith("Can't connect to store.test:", (await client.GetAsync("k").FailsWith<TcpKvConnectionException>()).Message);
        late.Listen();
        Task<string?> call = client.GetStringAsync("k");
        await (await late.AcceptAsync()).AnswerWithKeyAsync();

        Assert.Equal(("k", 2), (await call.Soon(), lookUps));
    }

    [Fact]
    public async Task After_a_fruitless_attempt_the_next_one_waits()
    {
        int lookUps = 0;
        using var client = new CoTcpClient(_server.Address, new()
        {
            MinReconnectDelay = TimeSpan.FromHours(1),
            MaxReconnectDelay = TimeSpan.FromHours(1),
            Timeout = Timeout.InfiniteTimeSpan,
            Resolve = (_, _) => Task.FromException<IPAddress[]>(new SocketException((int)SocketError.HostNotFound, $"look-up {++lookUps}")),
        });
        await client.GetAsync("k").FailsWith<TcpKvConnectionException>();

        using var impatient = new CancellationTokenSource(TimeSpan.FromMilliseconds(100));
        await client.GetAsync("k", impatient.Token).FailsWith<OperationCanceledException>();

        Assert.Equal(1, lookUps);
    }

    [Theory, InlineData(0, 0), InlineData(1, 50), InlineData(3, 200), InlineData(6, 1000), InlineData(int.MaxValue, 1000)]
    public void The_pause_doubles_up_to_its_bound(int attempts, double fullMs)
    {
        var connector = new Connector(ServerAddress.Parse(_server.Address), new KeyValueClientOptions());

        Assert.InRange(connector.BackOff(attempts).TotalMilliseconds, fullMs * 0.75, fullMs);
    }

    [Fact]
    public async Task Calls_that_wait_together_leave_in_one_send()
    {
        var lookUp = new TaskCompletionSource<IPAddress[]>();
        using var client = new KvClient(_server.Address, new() { Timeout = Wait.Limit, ConnectTimeout = Wait.Limit, Resolve = (_, _) => lookUp.Task });
        for (int index = 0; index < 200; index++)
            _ = client.GetAsync("k");

        lookUp.SetResult([IPAddress.Loopback]);
        ScriptedConnection connection = await _server.AcceptAsync();
        await connection.ReceiveAsync(5);

        Assert.Equal(199 * 5, connection.Available);
    }

    [Fact]
    public async Task A_continuation_that_blocks_holds_up_no_other_reply()
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task<byte[]?> first = client.GetAsync("first");
        Task<byte[]?> second = client.GetAsync("second");
        using var blocking = new ManualResetEventSlim();
        Task<bool> sawSecond = first.ContinueWith(
            _ =>
            {
                blocking.Set();
                return second.Wait(Wait.Limit);
            },
            CancellationToken.None, TaskContinuationOptions.ExecuteSynchronously, TaskScheduler.Default);
        ScriptedConnection connection = await _server.AcceptAsync();

        await connection.AnswerWithKeyAsync();
        Assert.True(blocking.Wait(Wait.Limit));
        await connection.AnswerWithKeyAsync();

        Assert.True(await sawSecond);
    }

    [Fact]
    public async Task Replies_find_their_calls_in_any_order_and_in_mixed_parts()
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task<string?[]> both = Task.WhenAll(client.GetStringAsync("a"), client.GetStringAsync("b"));
        ScriptedConnection connection = await _server.AcceptAsync();
        (uint a, uint b) = ((await connection.ReceivePartAsync()).Id, (await connection.ReceivePartAsync()).Id);
        string largest = new('x', CoTcpFrame.MaxPartBytes - CoTcpFrame.HeaderBytes);

        for (int part = 0; part < 5; part++)
        {
            connection.Send(ScriptedConnection.Encode(a, CoTcpReplyCode.Ok, largest, hasMore: true));
            connection.Send(ScriptedConnection.Encode(b, CoTcpReplyCode.Ok, $"{part}", hasMore: part < 4));
        }

        connection.Send(ScriptedConnection.Encode(a, CoTcpReplyCode.Ok));

        string?[] values = await both.Soon();
        Assert.Equal((new string('x', 5 * largest.Length), "01234"), (values[0], values[1]));
    }

    [Fact]
    public async Task A_small_request_leaves_between_the_parts_of_a_large_one()
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task large = client.SetAsync("large", new byte[32 << 20]);
        ScriptedConnection connection = await _server.AcceptAsync();
        Part first = await connection.ReceivePartAsync();

        Task<string?> small = client.GetStringAsync("small");
        Part part;
        while ((part = await connection.ReceivePartAsync()).Id == first.Id)
            Assert.True(part.HasMore && part.Payload.Length <= 16 * 1024);
        connection.Reply(part, "overtook");

        Assert.Equal("overtook", await small.Soon());
        Assert.False(large.IsCompleted);
    }

    [Fact]
    public async Task Disposing_fails_waiting_and_later_calls_and_closes_the_socket()
    {
        var client = new CoTcpClient(_server.Address, Options);
        Task waiting = client.GetAsync("k");
        ScriptedConnection connection = await _server.AcceptAsync();
        await connection.ReceivePartAsync();

        client.Dispose();

        await waiting.FailsWith<ObjectDisposedException>();
        await client.GetAsync("k").FailsWith<ObjectDisposedException>();
        await connection.ReceiveAsync(1).FailsWith<IOException>();
    }
}
