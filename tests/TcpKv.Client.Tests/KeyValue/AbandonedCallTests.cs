using Microsoft.Extensions.Time.Testing;
using TcpKv.Client.Calls;
using TcpKv.Wire;

namespace TcpKv.Client.Tests.KeyValue;

/// <summary>Calls that are cancelled or time out, on a clock that only the test moves.</summary>
public sealed class AbandonedCallTests : IDisposable
{
    private static readonly TimeSpan Limit = TimeSpan.FromSeconds(2);

    private readonly ScriptedServer _server = new();
    private readonly FakeTimeProvider _clock = new();
    private readonly CancellationTokenSource _cancel = new();

    public void Dispose()
    {
        _server.Dispose();
        _cancel.Dispose();
    }

    [Theory, InlineData(true), InlineData(false)]
    public async Task A_late_reply_reaches_no_other_call_even_when_ids_wrap_around(bool isCancelled)
    {
        using var client = new CoTcpClient(_server.Address, new() { Time = _clock, Timeout = Limit, IdMask = 3 });
        Task<string?> abandoned = client.GetStringAsync("abandoned", _cancel.Token);
        ScriptedConnection connection = await _server.AcceptAsync();
        Part late = await connection.ReceivePartAsync();
        await AbandonAsync(abandoned, isCancelled);

        for (int index = 0; index < 10; index++)
        {
            Task<string?> call = client.GetStringAsync($"key {index}");
            Assert.NotEqual(late.Id, (await connection.AnswerWithKeyAsync()).Id);
            Assert.Equal($"key {index}", await call.Soon());
        }

        connection.Reply(late, "late");
        var ids = new List<uint>();
        for (int index = 0; index < 5; index++)
        {
            Task<string?> call = client.GetStringAsync("after");
            ids.Add((await connection.AnswerWithKeyAsync()).Id);
            Assert.Equal("after", await call.Soon());
        }

        Assert.Contains(late.Id, ids);
    }

    [Theory, InlineData(true), InlineData(false)]
    public async Task An_abandoned_KV_call_takes_its_own_reply_with_it(bool isCancelled)
    {
        using var client = new KvClient(_server.Address, new() { Time = _clock, Timeout = Limit });
        Task<string?> abandoned = client.GetStringAsync("a", _cancel.Token);
        ScriptedConnection connection = await _server.AcceptAsync();
        await connection.ReceiveAsync(5);
        await AbandonAsync(abandoned, isCancelled);

        Task<string?> next = client.GetStringAsync("b");
        Assert.Equal([1, 0, 2, 1, (byte)'b'], await connection.ReceiveAsync(5));
        connection.Send([3, 1, (byte)'A', 3, 1, (byte)'B']);

        Assert.Equal("B", await next.Soon());
    }

    [Fact]
    public async Task Each_call_times_out_on_its_own_deadline()
    {
        using var client = new CoTcpClient(_server.Address, new() { Time = _clock, Timeout = Limit });
        Task first = client.GetAsync("first");
        _clock.Advance(Limit / 2);
        Task second = client.GetAsync("second");

        _clock.Advance((Limit / 2) - TimeSpan.FromMilliseconds(1));
        Assert.False(first.IsCompleted);
        _clock.Advance(TimeSpan.FromMilliseconds(1));
        Assert.Contains("2000 ms", (await first.FailsWith<TcpKvTimeoutException>()).Message);
        Assert.False(second.IsCompleted);
        _clock.Advance(Limit / 2);
        await second.FailsWith<TcpKvTimeoutException>();
    }

    [Fact]
    public async Task A_call_that_is_cancelled_before_its_turn_is_never_sent()
    {
        var lookUp = new TaskCompletionSource<System.Net.IPAddress[]>();
        using var client = new CoTcpClient(_server.Address, new() { Time = _clock, Resolve = (_, _) => lookUp.Task, ConnectTimeout = Wait.Limit });
        await AbandonAsync(client.SetAsync("queued", "v", _cancel.Token), isCancelled: true);
        await client.SetAsync("cancelled already", "v", _cancel.Token).FailsWith<OperationCanceledException>();
        _ = client.GetAsync("wanted");

        lookUp.SetResult([System.Net.IPAddress.Loopback]);

        Assert.Equal("wanted", (await (await _server.AcceptAsync()).ReceivePartAsync()).Key);
    }

    [Fact]
    public async Task A_half_sent_value_is_withdrawn_and_its_memory_left_alone()
    {
        byte[] value = new byte[32 << 20];
        using var client = new CoTcpClient(_server.Address, new() { Time = _clock });
        Task write = client.SetAsync("k", value, _cancel.Token);
        ScriptedConnection connection = await _server.AcceptAsync();
        Part part = await connection.ReceivePartAsync();

        await AbandonAsync(write, isCancelled: true);
        Array.Fill(value, (byte)0xFF);

        while (part.HasMore)
        {
            part = await connection.ReceivePartAsync();
            Assert.False(part.Payload.AsSpan().Contains((byte)0xFF));
        }

        Assert.NotEqual((byte)CoTcpRequestCode.Write, part.Code);
    }

    [Fact]
    public async Task Calls_past_the_bound_are_refused_at_once_until_a_reply_makes_room()
    {
        using var client = new CoTcpClient(_server.Address, new() { Time = _clock, MaxCallsInFlight = 2 });
        Task abandoned = client.GetAsync("abandoned", _cancel.Token);
        Task<string?> waiting = client.GetStringAsync("waiting");
        ScriptedConnection connection = await _server.AcceptAsync();
        Part late = await connection.ReceivePartAsync();
        await AbandonAsync(abandoned, isCancelled: true);

        Assert.Contains("MaxCallsInFlight", (await client.GetAsync("refused").FailsWith<TcpKvBusyException>()).Message);

        connection.Reply(late);
        await connection.AnswerWithKeyAsync();
        await waiting.Soon();
        Task<string?[]> both = Task.WhenAll(client.GetStringAsync("a"), client.GetStringAsync("b"));
        await connection.AnswerWithKeyAsync();
        await connection.AnswerWithKeyAsync();
        Assert.Equal("ab", string.Concat(await both.Soon()));
    }

    [Fact]
    public async Task A_connection_that_has_gone_silent_is_replaced()
    {
        using var client = new CoTcpClient(_server.Address, new() { Time = _clock, Timeout = Limit });
        Task first = client.GetAsync("first");
        await (await _server.AcceptAsync()).ReceivePartAsync();
        await AbandonAsync(first, isCancelled: false);

        _clock.Advance(CallTable.MinLateReplyTimeout - (Limit / 2));
        Task stranded = client.GetAsync("stranded");
        _clock.Advance(Limit / 2);

        await stranded.FailsWith<TcpKvConnectionException>();
        Task<string?> next = client.GetStringAsync("next");
        await (await _server.AcceptAsync()).AnswerWithKeyAsync();
        Assert.Equal("next", await next.Soon());
    }

    [Fact]
    public async Task Without_a_time_out_a_call_waits_as_long_as_it_takes()
    {
        using var client = new CoTcpClient(_server.Address, new() { Time = _clock, Timeout = Timeout.InfiniteTimeSpan });
        Task<string?> call = client.GetStringAsync("patient");
        await AbandonAsync(client.GetAsync("other", _cancel.Token), isCancelled: true);

        _clock.Advance(TimeSpan.FromDays(100));

        await (await _server.AcceptAsync()).AnswerWithKeyAsync();
        Assert.Equal("patient", await call.Soon());
    }

    private async Task AbandonAsync(Task call, bool isCancelled)
    {
        if (isCancelled)
        {
            await _cancel.CancelAsync();
            Assert.Equal(_cancel.Token, (await call.FailsWith<OperationCanceledException>()).CancellationToken);
        }
        else
        {
            _clock.Advance(Limit);
            await call.FailsWith<TcpKvTimeoutException>();
        }
    }
}
