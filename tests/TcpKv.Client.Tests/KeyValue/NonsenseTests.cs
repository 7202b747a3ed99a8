using CsCheck;
using TcpKv.Client.Calls;
using TcpKv.Wire;

namespace TcpKv.Client.Tests.KeyValue;

/// <summary>Servers that break the protocol. No call has a time-out to save it.</summary>
public sealed class NonsenseTests : IDisposable
{
    private static readonly KeyValueClientOptions Options = new() { Timeout = Timeout.InfiniteTimeSpan, MaxValueBytes = 10 };

    private readonly ScriptedServer _server = new();

    public void Dispose() => _server.Dispose();

    // The first call of a connection has id 0.
    [Theory]
    [InlineData("Get", "00000009 0001 00", "id 9, which is not in use")]
    [InlineData("Get", "00000000 0000", "no body")]
    [InlineData("Get", "00000000 0001 07", "code 7")]
    [InlineData("Get", "00000000 0002 01 41", "code 1 with 1 bytes")]
    [InlineData("Get", "00000000 0002 80 41  00000000 0002 02 41", "code changes")]
    [InlineData("Set", "00000000 0001 01", "code 1")]
    [InlineData("Set", "00000000 0002 00 41", "code 0 with 1 bytes")]
    [InlineData("LargeSet", "00000000 0001 00", "code 0")]
    public async Task A_CoTCP_reply_that_cannot_be_is_a_protocol_error(string operation, string hex, string cause)
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task call = operation == "Get" ? client.GetAsync("k") : client.SetAsync("k", new byte[operation == "Set" ? 1 : 32 << 20]);
        ScriptedConnection connection = await _server.AcceptAsync();
        await connection.ReceivePartAsync();

        connection.Send(FromHex(hex));

        Assert.Contains(cause, (await call.FailsWith<TcpKvProtocolException>()).Message);
    }

    [Theory]
    [InlineData("48545450", "opcode 72. Is that its KV port?")]
    [InlineData("03 02 4141", "isn't the value written")]
    public async Task A_KV_reply_that_cannot_be_is_a_protocol_error(string hex, string cause)
    {
        using var client = new KvClient(_server.Address, Options);
        Task call = client.SetAsync("k", "v");
        ScriptedConnection connection = await _server.AcceptAsync();
        await connection.ReceiveAsync(7);

        connection.Send(FromHex(hex));

        Assert.Contains(cause, (await call.FailsWith<TcpKvProtocolException>()).Message);
    }

    [Fact]
    public async Task A_spare_KV_reply_ends_the_connection_but_not_the_call_before_it()
    {
        using var client = new KvClient(_server.Address, Options);
        Task<string?> call = client.GetStringAsync("k");
        ScriptedConnection connection = await _server.AcceptAsync();
        await connection.ReceiveAsync(5);

        connection.Send(FromHex("03 01 41  03 01 42"));

        Assert.Equal("A", await call.Soon());
        await connection.ReceiveAsync(1).FailsWith<IOException>();
    }

    [Fact]
    public async Task A_reply_that_is_cut_short_is_no_value()
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task call = client.GetAsync("k");
        ScriptedConnection connection = await _server.AcceptAsync();

        connection.Send(ScriptedConnection.Encode((await connection.ReceivePartAsync()).Id, CoTcpReplyCode.Ok, "half", hasMore: true));
        connection.Dispose();

        await call.FailsWith<TcpKvConnectionException>();
    }

    [Fact]
    public async Task A_value_over_the_bound_fails_before_it_ends_and_fails_alone()
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task call = client.GetAsync("k");
        ScriptedConnection connection = await _server.AcceptAsync();
        Part request = await connection.ReceivePartAsync();

        for (int part = 0; part < 3; part++)
            connection.Send(ScriptedConnection.Encode(request.Id, CoTcpReplyCode.Ok, "123456", hasMore: true));

        Assert.Contains("MaxValueBytes, 10", (await call.FailsWith<TcpKvProtocolException>()).Message);
        connection.Reply(request, "the end");
        Task<string?> next = client.GetStringAsync("ten bytes.");
        await connection.AnswerWithKeyAsync();
        Assert.Equal("ten bytes.", await next.Soon());
    }

    [Fact]
    public async Task A_refusal_is_quoted_as_one_plain_line()
    {
        using var client = new CoTcpClient(_server.Address, Options);
        Task call = client.GetAsync("k");
        ScriptedConnection connection = await _server.AcceptAsync();

        connection.Reply(await connection.ReceivePartAsync(), "no\n\e[2Jthank you", CoTcpReplyCode.Error);

        Assert.EndsWith("refused the request: no  [2Jthank you", (await call.FailsWith<TcpKvServerException>()).Message);
    }

    [Fact]
    public void Any_run_of_parts_is_either_understood_or_called_invalid()
    {
        HashSet<string> outcomes = [];
        string[] payloads = ["", "123456", "over the limit"];
        Gen.Select(Gen.UInt[0, 3], Gen.Byte[0, 2], Gen.Int[0, payloads.Length - 1].Select(index => payloads[index]), Gen.Bool).Array[1, 8].Sample(parts =>
        {
            var table = new CallTable(ServerAddress.Parse(_server.Address), Options);
            var codec = new CoTcpCodec(table, Options);
            Call[] calls = [.. Enum.GetValues<CoTcpRequestCode>().Select(code => new Call(code, [], default))];
            Array.ForEach(calls, table.Add);
            Array.ForEach(calls, codec.Enqueue);
            codec.WriteRequests(new byte[Codec.BatchBytes]);
            byte[] input = [.. parts.SelectMany(part => ScriptedConnection.Encode(part.Item1, (CoTcpReplyCode)part.Item2, part.Item3, part.Item4))];

            Exception? error = Record.Exception(() => Assert.Equal(input.Length, codec.ReadReplies(input)));

            Assert.True(error is null or InvalidDataException, error?.ToString());
            Assert.DoesNotContain(table.Answered, answer => answer.Value?.Length > Options.MaxValueBytes);
            outcomes.Add(error is null ? "understood" : "invalid");
            if (table.Answered.Exists(answer => answer.Value?.Length > 0))
                outcomes.Add("a value");
            if (Array.Exists(calls, call => call.Task.Exception?.InnerException is TcpKvProtocolException))
                outcomes.Add("too long");
        }, seed: "0000CoTcp001", iter: 2000, threads: 1);

        Assert.Equal(["a value", "invalid", "too long", "understood"], outcomes.Order());
    }

    private static byte[] FromHex(string hex) => Convert.FromHexString(hex.Replace(" ", "", StringComparison.Ordinal));
}
