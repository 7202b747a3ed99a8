namespace TcpKv.Engine.Tests.Models;

public sealed class DrainTests
{
    private static readonly TimeSpan Second = TimeSpan.FromSeconds(1);

    [Fact]
    public void A_new_connection_has_two_seconds_for_its_first_request()
    {
        TestConnection prompt = Connect(), silent = Connect();
        prompt.Drain();
        silent.Wait(Second);
        silent.Drain();

        prompt.Wait(1.9 * Second);
        Assert.Equal("login\n", prompt.ReceiveText("login\n"));
        Assert.True(prompt.HasEnded);

        Assert.False(silent.HasEnded);
        silent.Wait(Second);
        Assert.Equal((true, CloseReason.Drain), (silent.HasEnded, silent.CloseReason));
    }

    [Fact]
    public void A_frame_that_has_begun_is_answered_and_the_next_is_not_waited_for()
    {
        TestConnection connection = Connect();
        connection.ReceiveText("one\ntw");
        connection.Drain();
        connection.Wait(5 * Second);

        Assert.Equal("two\nthree\n", connection.ReceiveText("o\nthree\nfo"));
        Assert.True(connection.HasEnded);
    }

    [Fact]
    public void A_test_connections_drain_stops_reading_and_then_resets_as_its_time_runs_out()
    {
        TestConnection stalled = Connect(), owed = new(new ScriptHandler(new ScriptState()));
        stalled.ReceiveText("unfinished");
        owed.ReceiveText("await never\n");
        stalled.Drain();
        owed.Drain();

        stalled.Wait(8.9 * Second);
        Assert.Null(stalled.CloseReason);
        stalled.Wait(0.1 * Second);
        Assert.Equal((CloseReason.Drain, true, false), (stalled.CloseReason, stalled.HasEnded, stalled.WasReset));

        owed.Wait(9.9 * Second);
        Assert.False(owed.HasEnded);
        owed.Wait(0.1 * Second);
        Assert.Equal((CloseReason.DrainTimeout, true), (owed.CloseReason, owed.WasReset));
    }

    [Fact]
    public void Test_connections_on_one_clock_each_have_their_own_time_for_a_drain_which_may_be_none()
    {
        var clock = new TestClock();
        TestConnection[] connections = [Owed(drainSeconds: 0), Owed(drainSeconds: 5), Owed(drainSeconds: 5), Owed(drainSeconds: 0)];
        connections[0].Drain();
        connections[1].Drain();
        Assert.Equal([true, false, false, false], connections.Select(connection => connection.WasReset));

        // A second call doesn't start the time again.
        clock.Advance(2 * Second);
        connections[1].Drain();
        connections[2].Drain();
        clock.Advance(3 * Second);
        Assert.Equal([true, true, false, false], connections.Select(connection => connection.WasReset));

        clock.Advance(2 * Second);
        Assert.Equal([CloseReason.DrainTimeout, CloseReason.DrainTimeout, CloseReason.DrainTimeout, null], connections.Select(connection => connection.CloseReason));

        TestConnection Owed(double drainSeconds)
        {
            var connection = new TestConnection(new ScriptHandler(new ScriptState()), options: new() { DrainTimeoutSeconds = drainSeconds }, clock: clock);
            connection.ReceiveText("await never\n");
            return connection;
        }
    }

    [Fact]
    public void A_frame_that_has_begun_behind_a_slow_one_is_answered()
    {
        var clock = new TestClock();
        var connection = new TestConnection(new AsyncLines(async (frame, session) =>
        {
            await Task.Delay(Second, clock);
            session.WriteFrame(frame.Span);
        }), clock: clock);
        connection.ReceiveText("one\ntwo\nthr");
        connection.Drain();

        Assert.Equal("one\ntwo\n", connection.Wait(3 * Second).Text());
        connection.ReceiveText("ee\n");
        Assert.Equal("three\n", connection.Wait(Second).Text());
        Assert.True(connection.HasEnded);
    }

    [Theory, InlineData("", "bo", "dyput\nnext"), InlineData("", "", "bodyput\nnext"), InlineData("bo", "", "dy")]
    public void A_body_is_still_copied_by_a_call_that_waited_first_and_the_next_is_not(string beforeDrain, string beforeCopy, string rest)
    {
        var clock = new TestClock();
        var connection = new TestConnection(new AsyncLines(async (_, session) =>
        {
            await Task.Delay(3 * Second, clock);
            using var body = new MemoryStream();
            await session.CopyToAsync(body, 4);
            session.WriteFrame(body.ToArray());
        }), clock: clock);
        connection.ReceiveText("put\n" + beforeDrain);
        connection.Drain();
        connection.ReceiveText(beforeCopy);
        connection.Wait(3 * Second);

        Assert.Equal("body\n", connection.ReceiveText(rest));
        Assert.Equal((true, CloseReason.Drain), (connection.HasEnded, connection.CloseReason));
    }

    [Fact]
    public void A_running_call_sees_the_drain_and_frames_that_come_meanwhile_are_not_handled()
    {
        var clock = new TestClock();
        var connection = new TestConnection(new AsyncLines(async (_, session) =>
        {
            await Task.Delay(Second, clock);
            session.WriteFrame(System.Text.Encoding.ASCII.GetBytes($"{session.CloseReason}"));
        }), clock: clock);
        connection.ReceiveText("one\n");
        connection.Drain();
        connection.ReceiveText("two\n");

        Assert.Equal("Drain\n", connection.Wait(Second).Text());
        Assert.True(connection.HasEnded);
    }

    [Fact]
    public async Task A_proxy_header_alone_is_no_handshake_to_wait_for()
    {
        var tls = new TlsOptions { Certificate = new(TestAuthority.Shared.Localhost) };
        var port = new ListenerOptions { Tls = tls, TrustedProxies = "127.0.0.1", HandshakeTimeoutSeconds = 600 };
        using var server = new ScriptServer(Contenders.EventLoop, options => options.DrainTimeoutSeconds = 600, port);
        Peer peer = server.Connect();
        peer.Send(ProxyHeaders.Line(new(System.Net.IPAddress.Loopback, 4000)));
        Wait.Until(() => server.Open == 1, "the accept");

        Task stopped = server.Server.StopAsync();

        Assert.Empty(peer.ReceiveToEnd());
        peer.Dispose();
        await stopped;
    }

    [Theory, EveryContender(Baseline = false)]
    public async Task A_client_that_was_accepted_finishes_its_Tls_handshake_and_first_request(string model)
    {
        var tls = new TlsOptions { Certificate = new(TestAuthority.Shared.Localhost) };
        using var server = new ScriptServer(model, listener: new() { Tls = tls, TrustedProxies = "127.0.0.1" });
        Peer peer = server.Connect();
        peer.Send(ProxyHeaders.Line(new(System.Net.IPAddress.Loopback, 4000)));
        Wait.Until(() => server.Open == 1, "the accept");

        Task stopped = server.Server.StopAsync();

        peer.StartTls(TestAuthority.Shared.ClientOptions()).Send("login\n");
        Assert.Equal("login\n", peer.ReceiveToEnd().Text());
        peer.Dispose();
        await stopped;
    }

    [Theory, EveryContender]
    public async Task A_peer_that_stalls_inside_a_frame_is_closed_in_order_before_the_time_runs_out(string model)
    {
        using var server = new ScriptServer(model, options => options.DrainTimeoutSeconds = 1);
        Peer peer = server.Connect();
        peer.Send("one\ntw");
        Assert.Equal("one", peer.ReceiveLine());

        await server.Server.StopAsync();

        Assert.Equal(CloseReason.Drain, server.WaitForClose());
    }

    [Theory, EveryContender("context"), EveryContender("pool"), EveryContender("synchronous")]
    public void A_handler_that_awaits_the_stop_still_sends_its_reply(string model, string caller)
    {
        TcpServer? own = null;
        using var server = new ScriptServer(model, createHandler: () => caller == "synchronous"
            ? new Lines((string _, ref Outbox outbox) => outbox.WriteWhenReady(StopAsync()))
            : new AsyncLines(async (_, session) => session.Write(await (caller == "pool" ? Task.Run(StopAsync) : StopAsync()))));
        own = server.Server;
        Peer peer = server.Connect();

        peer.Send("stop\n");

        Assert.Equal("bye", peer.ReceiveToEnd().Text());

        async Task<byte[]> StopAsync()
        {
            await own!.StopAsync();
            return [.. "bye"u8];
        }
    }

    [Theory, EveryContender]
    public async Task A_stop_that_a_handler_only_began_waits_for_the_whole_drain(string model)
    {
        TcpServer? own = null;
        var stopped = new TaskCompletionSource<Task>();
        using var server = new ScriptServer(model, createHandler: () => new Lines((string _, ref Outbox _) => stopped.SetResult(own!.StopAsync())));
        own = server.Server;
        Peer peer = server.Connect();
        peer.Send("stop\n");
        peer.ReceiveToEnd();
        Task drain = await stopped.Task;

        peer.Dispose();
        await drain;

        Assert.Equal(0, server.Open);
    }

    private static TestConnection Connect() => new(new AsyncLines((frame, session) => session.WriteFrameAsync(frame.Span)));
}
