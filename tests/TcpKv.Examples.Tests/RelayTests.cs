using System.Net;
using System.Net.Sockets;
using Microsoft.Extensions.Logging.Abstractions;
using Relay;
using TcpKv.Engine;

namespace TcpKv.Examples.Tests;

public sealed class RelayTests : IDisposable
{
    private readonly TcpListener _upstream = new(IPAddress.Loopback, 0);

    public RelayTests() => _upstream.Start();

    public void Dispose() => _upstream.Dispose();

    [Fact]
    public async Task A_client_that_half_closes_still_gets_the_answer()
    {
        TestConnection client = Connect();
        using Socket upstream = await AcceptAsync(client);

        await client.ReceiveTextAsync("question");
        client.ReceiveEnd();
        Assert.Equal("question"u8, ReadToEnd(upstream));
        upstream.Send("answer"u8);
        upstream.Close();

        Assert.Equal("answer"u8.ToArray(), await client.TakeOutputAsync());
        Assert.True(client is { IsClosed: true, WasReset: false, Failure: null });
    }

    [Fact]
    public async Task An_upstream_that_half_closes_still_gets_the_rest_also_during_a_drain()
    {
        TestConnection client = Connect();
        using Socket upstream = await AcceptAsync(client);
        await client.ReceiveTextAsync("first ");
        client.Drain();

        upstream.Shutdown(SocketShutdown.Send);
        Assert.Empty(await client.WaitForOutputAsync());
        Assert.True(client is { HasEnded: true, CloseReason: null });

        await client.ReceiveTextAsync("rest");
        client.ReceiveEnd();
        Assert.Equal("first rest"u8, ReadToEnd(upstream));
    }

    [Fact]
    public async Task An_upstream_that_is_down_closes_the_client()
    {
        // A port that is bound and doesn't listen refuses connections, and no other test can take it.
        using var down = new Socket(AddressFamily.InterNetwork, SocketType.Stream, ProtocolType.Tcp);
        down.Bind(new IPEndPoint(IPAddress.Loopback, 0));
        var client = new TestConnection(new RelayHandler(down.LocalEndPoint!, NullLogger<RelayHandler>.Instance));

        Assert.Equal("", await client.ReceiveTextAsync("hello"));

        Assert.True(client is { HasEnded: true, Failure: null });
    }

    [Fact]
    public async Task A_reset_is_passed_on_in_either_direction()
    {
        TestConnection client = Connect();
        (await AcceptAsync(client)).Close(timeout: 0);
        await client.WaitForOutputAsync();
        Assert.True(client is { WasReset: true, Failure: null });

        client = Connect();
        using Socket upstream = await AcceptAsync(client);
        client.Reset();
        await client.TakeOutputAsync();
        Assert.Equal(SocketError.ConnectionReset, Assert.Throws<SocketException>(() => ReadToEnd(upstream)).SocketErrorCode);
    }

    [Fact]
    public async Task A_download_that_the_server_cuts_short_does_not_look_whole()
    {
        TestConnection client = Connect(new() { IdleTimeoutSeconds = 5 });
        using Socket upstream = await AcceptAsync(client);
        upstream.Send("x"u8);
        Assert.Equal("x"u8.ToArray(), await client.WaitForOutputAsync());

        client.Wait(TimeSpan.FromSeconds(6));

        Assert.True(client is { WasReset: true, Failure: null });
    }

    [Theory, EveryContender(Baseline = false)]
    public async Task A_side_that_does_not_read_holds_up_its_own_direction_and_not_the_other(string model)
    {
        // Far more than the sockets' buffers on the way can hold.
        byte[] data = new byte[48 << 20];
        for (int offset = 0; offset < data.Length; offset += sizeof(int)) BitConverter.TryWriteBytes(data.AsSpan(offset), offset);
        await using var relay = new TcpServer(new() { Model = Enum.Parse<IoModel>(model), DrainTimeoutSeconds = 1 });
        Listener port = relay.Listen(0, () => new RelayHandler(_upstream.LocalEndpoint, NullLogger<RelayHandler>.Instance));
        relay.Start();
        using var peer = new Peer(port.EndPoint);
        Socket client = peer.Socket;
        using Socket upstream = await _upstream.AcceptSocketAsync().WaitAsync(Wait.Limit);
        upstream.ReceiveTimeout = client.ReceiveTimeout;
        client.ReceiveBufferSize = upstream.ReceiveBufferSize = 256 * 1024;

        foreach ((Socket one, Socket other) in new[] { (upstream, client), (client, upstream) })
        {
            Task unread = one.SendAsync(data), read = other.SendAsync(data);
            Expect(data, one);
            Assert.False(unread.IsCompleted);

            Expect(data, other);
            await Task.WhenAll(unread, read);
        }
    }

    [SkippableFact]
    public void Psql_and_pgbench_work_through_it()
    {
        using var postgres = new Postgres();
        using ServerProcess relay = Example.Start("Relay", nameof(IoModel.Auto), "--UpstreamPort", $"{postgres.Port}");
        string[] through = ["--host", "127.0.0.1", "--port", $"{relay.Port("Relay")}", "--username", "postgres", "postgres"];
        string Query(string sql) => ProgramRun.Succeed(postgres.Program("psql"), ["--no-psqlrc", "-At", "--command", sql, .. through]);

        ProgramRun.Succeed(postgres.Program("pgbench"), ["--initialize", "--quiet", .. through]);
        string report = ProgramRun.Succeed(postgres.Program("pgbench"), ["--client", "8", "--transactions", "25", .. through]);

        Assert.Contains("actually processed: 200/200", report);
        Assert.Equal("200", Query("select count(*) from pgbench_history"));
        Assert.Equal(string.Join('\n', Enumerable.Range(1, 100_000)), Query("select aid from pgbench_accounts order by aid"));
    }

    private static void Expect(ReadOnlySpan<byte> data, Socket socket)
    {
        Span<byte> buffer = new byte[256 << 10];
        for (int count; !data.IsEmpty; data = data[count..])
        {
            count = socket.Receive(buffer);
            Assert.True(count > 0 && data.StartsWith(buffer[..count]), $"The bytes are wrong with {data.Length} to go.");
        }
    }

    private static byte[] ReadToEnd(Socket socket)
    {
        List<byte> all = [];
        byte[] buffer = new byte[100];
        while (socket.Receive(buffer) is var count and > 0) all.AddRange(buffer.AsSpan(0, count));
        return [.. all];
    }

    private TestConnection Connect(TcpServerOptions? options = null) =>
        new(new RelayHandler(_upstream.LocalEndpoint, NullLogger<RelayHandler>.Instance), options: options);

    private async Task<Socket> AcceptAsync(TestConnection client)
    {
        await client.TakeOutputAsync();
        Socket upstream = await _upstream.AcceptSocketAsync().WaitAsync(Wait.Limit);
        upstream.ReceiveTimeout = (int)Wait.Limit.TotalMilliseconds;
        return upstream;
    }
}
