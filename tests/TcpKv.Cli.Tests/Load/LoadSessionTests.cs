using HdrHistogram;
using TcpKv.Cli.Load;
using TcpKv.Client;

namespace TcpKv.Cli.Tests.Load;

public sealed class LoadSessionTests(LoadSessionTests.SharedServer shared) : IClassFixture<LoadSessionTests.SharedServer>
{
    private static readonly TimeSpan Slice = TimeSpan.FromSeconds(0.02);
    private static readonly Workload Small = new() { Connections = 3, Keys = 300, TimeoutSeconds = 30 };

    private static readonly Dictionary<string, Workload> Workloads = new()
    {
        ["Kv"] = Small with { Threads = 2 },
        ["Kv, deeper than the socket's buffers"] = Small with { Connections = 1, Pipeline = 30_000, KeyBytes = 255, ValueBytes = 255 },
        ["Kv, shortest keys and empty values"] = Small with { KeyBytes = 1, Keys = 16, ValueBytes = 0 },
        ["Kv, workers"] = Small with { Workers = 20 },
        ["Kv, rate"] = Small with { Rate = 1000, Threads = 2 },
        ["Kv, opened under load"] = Small with { Connections = 6, BusyEvery = 3, ConnectRate = 200 },
        ["CoTcp, workers"] = Small with { Protocol = LoadProtocol.CoTcp, Workers = 200 },
        ["CoTcp, values in many parts"] = Small with { Protocol = LoadProtocol.CoTcp, Workers = 12, Keys = 4, ValueBytes = 300_000 },
        ["Ingest, lock step"] = Small with { Protocol = LoadProtocol.Ingest, Window = 1 },
        ["Ingest, a write per message"] = Small with { Protocol = LoadProtocol.Ingest },
        ["Ingest, batched"] = Small with { Protocol = LoadProtocol.Ingest, Pipeline = 1000, ValueBytes = 5 },
        ["Heartbeat"] = Small with { Protocol = LoadProtocol.Heartbeat },
        ["Heartbeat, rate"] = Small with { Protocol = LoadProtocol.Heartbeat, Rate = 500 },
        ["Heartbeat, kept alive"] = Small with { Protocol = LoadProtocol.Heartbeat, KeepAlive = true, Pipeline = 4 },
    };

    /// <summary>The portable sockets know no protocol, so they get the workloads that differ in how they use a socket.</summary>
    public static IEnumerable<object[]> EveryWorkload =>
    [
        .. Workloads.Keys.Select(name => (object[])[name, false]),
        .. ((string[])["Kv, deeper than the socket's buffers", "Kv, rate", "Kv, opened under load", "Ingest, batched", "Heartbeat"])
            .Select(name => (object[])[name, true]),
    ];

    [Theory]
    [MemberData(nameof(EveryWorkload))]
    public async Task Each_slice_gets_right_replies_and_times_them_all(string name, bool portableSockets)
    {
        Workload workload = Workloads[name];
        using LoadSession session = await LoadSession.OpenAsync(
            AddressOf(shared.Server, workload.Protocol), workload, default, portableSockets ? slots => new SelectSocketSet(slots) : null);

        for (int slice = 0; slice < 2; slice++)
        {
            LoadResult result = await session.RunAsync(Slice, default);
            Assert.Empty(result.Errors);
            Assert.Equal(result.Requests + result.Missed, result.Latency.TotalCount);
            Assert.InRange(result.Elapsed, Slice, Wait.Limit);
            Assert.NotEqual(0, result.Requests);
        }
    }

    [Fact]
    public async Task The_count_of_requests_is_what_the_server_answered()
    {
        long answered = 0;
        using var server = FakeServer.Kv((_, written) =>
        {
            Interlocked.Increment(ref answered);
            return written!;
        });
        using LoadSession session = await OpenAsync(server.Port, Small with { Connections = 1, ReadShare = 0, Pipeline = 7 });

        LoadResult result = await session.RunAsync(Slice, default);

        Assert.Equal(Interlocked.Read(ref answered), result.Requests);
    }

    [Fact]
    public void Reads_keep_to_their_share_and_every_key_is_used()
    {
        var keys = new KeySpace(Small with { ReadShare = 0.9 });

        var requests = Enumerable.Range(0, 100_000).Select(_ => keys.NextRequest()).ToList();

        Assert.InRange(requests.Count(request => request.IsWrite), 9000, 11_000);
        Assert.Equal(Enumerable.Range(0, Small.Keys), requests.Select(request => request.Key).Distinct().Order());
        Assert.Equal("load:32:000000000000000001abcdef"u8, keys.Key(0x1abcdef));
        Assert.Equal("fedcba10"u8, keys.Value(0x1abcdef)[..8]);
    }

    [Theory, InlineData(4), InlineData(8), InlineData(11), InlineData(12), InlineData(16)]
    public void Short_keys_overwrite_no_text_key_and_none_of_a_run_with_other_values(int keyBytes)
    {
        byte[][] keys =
        [
            .. from valueBytes in (int[])[0, 1, 10, 32, 100, 101, 255]
               let space = new KeySpace(Small with { KeyBytes = keyBytes, ValueBytes = valueBytes })
               from number in Enumerable.Range(0, 5000)
               select space.Key(number).ToArray(),
        ];

        Assert.Equal(keys.Length, keys.DistinctBy(Convert.ToHexString).Count(key => key.Length == keyBytes));
        Assert.DoesNotContain(keys, key => System.Text.Unicode.Utf8.IsValid(key) && !key.AsSpan().StartsWith("load:"u8));
    }

    [Fact]
    public async Task A_changed_byte_at_the_end_of_a_large_value_is_noticed()
    {
        Workload workload = Small with { Protocol = LoadProtocol.CoTcp, Connections = 1, Keys = 1, ValueBytes = 100_000, ReadShare = 1 };
        ServerAddress address = AddressOf(shared.Server, workload.Protocol);
        using LoadSession session = await OpenAsync(address.Port, workload);
        using var client = new CoTcpClient(address.ToString());
        var keys = new KeySpace(workload);
        await client.SetAsync(keys.Key(0), (byte[])[.. keys.Value(0)[..^1], 0]);

        LoadResult result = await session.RunAsync(Wait.Limit, default);

        Assert.Equal(ErrorKind.WrongReply, Assert.Single(result.Errors).Kind);
    }

    [Fact]
    public async Task Workers_queue_for_a_kv_connection_but_not_for_a_cotcp_one()
    {
        using var server = TestServer.Start(Contenders.Auto, "--CoTcpPort", "0", "--ResponseDelayMs", "100");
        Workload workload = Small with { Connections = 2, Workers = 51, ReadShare = 0 };
        using LoadSession kv = await OpenAsync(server.Port(), workload);
        using LoadSession coTcp = await OpenAsync(server.Port("CoTcp"), workload with { Protocol = LoadProtocol.CoTcp });

        // The slice is shorter than the delay, so it counts what was in flight at once.
        var slice = TimeSpan.FromSeconds(0.08);
        LoadResult[] results = await Task.WhenAll(kv.RunAsync(slice, default), coTcp.RunAsync(slice, default));

        Assert.Equal([2, 51], results.Select(result => result.Requests));
    }

    [Fact]
    public async Task Only_every_nth_connection_is_busy()
    {
        using var server = new FakeServer(_ => []);
        using LoadSession session = await OpenAsync(server.Port, Small with { Connections = 10, BusyEvery = 4, Threads = 2, ReadShare = 0, TimeoutSeconds = 0.5 });

        LoadResult result = await session.RunAsync(Slice, default);

        Assert.Equal(3, result.UnservedClients);
    }

    [Fact]
    public async Task Clients_that_a_model_never_serves_are_counted_and_not_waited_for()
    {
        using var server = TestServer.Start("Sequential");
        using LoadSession session = await OpenAsync(server.Port(), Small with { Connections = 5, TimeoutSeconds = 600 });

        LoadResult result = await session.RunAsync(Slice, default).WaitAsync(Wait.Limit);

        Assert.Empty(result.Errors);
        Assert.Equal(4, result.UnservedClients);
    }

    [Fact]
    public async Task A_server_that_stalls_shows_in_the_percentiles_of_a_fixed_rate()
    {
        using var isAnswering = new ManualResetEventSlim(true);
        using var server = FakeServer.Kv((_, written) => isAnswering.Wait(Wait.Limit) ? written! : []);
        using LoadSession session = await OpenAsync(server.Port, Small with { Rate = 1000, ReadShare = 0 });
        using var enough = new CancellationTokenSource();
        Task<LoadResult> running = session.RunAsync(Wait.Limit, enough.Token);

        Wait.Until(() => session.Progress.Requests > 0, "the load to start");
        isAnswering.Reset();
        await Task.Delay(500);
        long beforeBacklog = session.Progress.Requests;
        isAnswering.Set();
        Wait.Until(() => session.Progress.Requests > beforeBacklog + 500, "the backlog to be answered");
        await enough.CancelAsync();
        LoadResult result = await running;

        // A client that timed requests from their sending would have seen three slow ones: one for each connection.
        Assert.Empty(result.Errors);
        Assert.InRange(result.Latency.RecordedValues().Where(bucket => bucket.ValueIteratedTo > Clock.Second / 4).Sum(bucket => bucket.CountAtValueIteratedTo), 200, long.MaxValue);
        Assert.InRange(Percentiles.Of(result.Latency).P99!.Value, 250_000, double.MaxValue);
    }

    [Fact]
    public async Task Requests_that_were_due_and_never_sent_count_as_latency()
    {
        using var server = TestServer.Start(Contenders.Auto, "--ResponseDelayMs", "100");
        using LoadSession session = await OpenAsync(server.Port(), Small with { Connections = 2, Rate = 100_000, ReadShare = 0 });

        LoadResult result = await session.RunAsync(TimeSpan.FromSeconds(0.3), default);

        Assert.Equal(30_000, result.Requests + result.Missed);
        Assert.InRange(result.Requests, 2, 10);
        Assert.InRange(Percentiles.Of(result.Latency).P50!.Value, 150_000, double.MaxValue);
    }

    [Fact]
    public void A_limit_that_is_too_low_is_named_with_its_setting()
    {
        var limits = new SystemLimits(OpenFiles: 1024, LocalPorts: 500);

        limits.RequireFiles(700);
        limits.RequirePorts(1000, sourceAddresses: 2);
        Assert.Contains("ulimit -n 1256", Assert.Throws<CliException>(() => limits.RequireFiles(1000)).Message);
        Assert.Contains("--SourceAddresses", Assert.Throws<CliException>(() => limits.RequirePorts(501, sourceAddresses: 0)).Message);
    }

    private static ServerAddress AddressOf(RunningServer server, LoadProtocol protocol) => new("127.0.0.1", server.Port(protocol.ToString()));

    private static Task<LoadSession> OpenAsync(int port, Workload workload) => LoadSession.OpenAsync(new ServerAddress("127.0.0.1", port), workload, default);

    public sealed class SharedServer : IDisposable
    {
        public TestServer Server { get; } =
            TestServer.Start(Contenders.Auto, "--CoTcpPort", "0", "--IngestPort", "0", "--DiscardIngest", "true", "--HeartbeatPort", "0", "--HeartbeatKeepAlive", "true");

        public void Dispose() => Server.Dispose();
    }
}
