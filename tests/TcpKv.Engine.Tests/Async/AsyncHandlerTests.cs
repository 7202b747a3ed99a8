namespace TcpKv.Engine.Tests.Async;

public sealed class AsyncHandlerTests
{
    private static readonly TimeSpan Second = TimeSpan.FromSeconds(1);

    private readonly TestClock _clock = new();

    [Fact]
    public void Frames_are_handled_in_order_and_stay_valid_across_an_await()
    {
        TestConnection connection = Connect(new AsyncLines(EchoSlowlyAsync));

        Assert.Equal("", connection.ReceiveText("one\ntwo\n"));
        Assert.Equal("", connection.ReceiveText("three\n"));
        Assert.Equal("one\n", connection.Wait(Second).Text());
        Assert.Equal("two\nthree\n", connection.Wait(2 * Second).Text());
    }

    [Fact]
    public void A_half_close_still_gets_the_replies_that_were_awaited()
    {
        var handler = new AsyncLines(EchoSlowlyAsync);
        TestConnection connection = Connect(handler);
        connection.ReceiveText("one\ntwo\n");
        connection.ReceiveEnd();

        Assert.Equal("one\ntwo\n", connection.Wait(2 * Second).Text());
        Assert.True(connection is { IsClosed: true, WasReset: false } && handler.Closed.Task.IsCompleted);
    }

    [Fact]
    public void A_reset_cancels_the_token_and_is_no_failure()
    {
        var handler = new AsyncLines(async (_, session) => await Task.Delay(Timeout.InfiniteTimeSpan, _clock, session.Closed));
        TestConnection connection = Connect(handler);
        connection.ReceiveText("wait\n");

        connection.Reset();

        Wait.Until(() => connection.TakeOutput() is [] && handler.Closed.Task.IsCompleted, "the handler to end");
        Assert.Null(connection.Failure);
    }

    [Fact]
    public void A_call_that_never_ends_is_given_up_and_named()
    {
        var handler = new AsyncLines(async (_, _) => await new TaskCompletionSource().Task);
        TestConnection connection = Connect(handler);
        connection.ReceiveText("wait\n");
        connection.Reset();

        connection.Wait(9 * Second);
        Assert.False(handler.Closed.Task.IsCompleted);
        connection.Wait(2 * Second);

        Assert.True(handler.Closed.Task.IsCompleted);
        Assert.IsType<TimeoutException>(connection.Failure);
    }

    [Fact]
    public void A_long_reply_waits_for_a_slow_peer_in_little_memory()
    {
        const int Parts = 100;
        int written = 0;
        TestConnection connection = Connect(new AsyncLines(async (_, session) =>
        {
            for (; written < Parts; written++) await session.WriteAsync(new byte[64 * 1024]);
        }));
        connection.AllowOutput(0);

        connection.ReceiveText("go\n");
        Assert.Equal(1, written);

        Assert.Equal(Parts * 64 * 1024, connection.AllowOutput(long.MaxValue).Length);
    }

    [Fact]
    public void A_keep_alive_does_not_run_while_the_engine_is_not_reading()
    {
        TestConnection connection = Connect(new AsyncLines(async (_, session) =>
        {
            session.IdleTimeout = 2 * Second;
            await Task.Delay(60 * Second, _clock);
        }));
        connection.ReceiveText("slow\n");

        connection.Wait(61 * Second);
        Assert.Null(connection.CloseReason);

        connection.Wait(2 * Second);
        Assert.Equal(CloseReason.IdleTimeout, connection.CloseReason);
    }

    [Fact]
    public void A_timer_that_rings_during_a_call_waits_for_its_end()
    {
        TestConnection connection = Connect(new AsyncLines((frame, session) =>
        {
            session.SetTimer(Second / 2);
            return EchoSlowlyAsync(frame, session);
        })
        { OnRing = session => session.WriteFrameAsync("rang"u8) });
        connection.ReceiveText("one\n");

        Assert.Equal("one\nrang\n", connection.Wait(Second).Text());
    }

    [Fact]
    public void An_exception_after_an_await_closes_in_order_after_the_earlier_replies()
    {
        TestConnection connection = Connect(new AsyncLines(async (frame, session) =>
        {
            await EchoSlowlyAsync(frame, session);
            throw new InvalidOperationException("The test said so.");
        }));
        connection.ReceiveText("one\ntwo\n");

        Assert.Equal("one\n", connection.Wait(2 * Second).Text());
        Assert.Equal((CloseReason.HandlerFailed, "The test said so."), (connection.CloseReason, connection.Failure?.Message));
    }

    [Fact]
    public void A_push_goes_past_a_call_that_waits_unless_it_is_held()
    {
        ConnectionHandle? handle = null;
        TestConnection connection = Connect(new AsyncLines(async (frame, session) =>
        {
            handle = session.Connection;
            using IDisposable? hold = frame.Span.SequenceEqual("whole"u8) ? session.HoldPushes() : null;
            session.Write("<"u8);
            await Task.Delay(Second, _clock);
            session.Write(">"u8);
        }));

        foreach ((string request, string expected) in new[] { ("parts\n", "<push>"), ("whole\n", "<>push") })
        {
            string start = connection.ReceiveText(request);
            handle!.TrySend("push"u8);
            Assert.Equal(expected, start + connection.Wait(Second).Text());
        }
    }

    [Fact]
    public void A_call_that_finishes_at_once_allocates_nothing()
    {
        TestConnection connection = Connect(new AsyncLines(static async (frame, session) => await session.WriteFrameAsync(frame.Span)));
        byte[] input = [.. Enumerable.Repeat("line\n"u8.ToArray(), 5000).SelectMany(line => line)];

        Assert.Equal(input, connection.Receive(input));
        Assert.True(Allocations.BesideOutput(() => connection.Receive(input)) < 2000, "5,000 calls allocated more than one receive does.");

        // The same measure sees a handler that does allocate.
        TestConnection copying = Connect(new AsyncLines(static (frame, session) => session.WriteFrameAsync(Convert.FromHexString(Convert.ToHexString(frame.Span)))));
        Assert.True(Allocations.BesideOutput(() => copying.Receive(input)) > 2000);
    }

    [Theory, EveryModel(Variants = false)]
    public void Awaits_of_every_kind_keep_the_order_and_never_overlap(string model)
    {
        int inside = 0;
        using var server = new ScriptServer(model, createHandler: () => new AsyncLines(async (frame, session) =>
        {
            Assert.Equal(1, Interlocked.Increment(ref inside));
            switch (frame.Span[^1] % 4)
            {
                case 0: await Task.Yield(); break;
                case 1: await Task.Run(() => { }); break;
                case 2: await Task.CompletedTask.ConfigureAwait(ConfigureAwaitOptions.ForceYielding); break;
            }
            await session.WriteFrameAsync(frame.Span);
            Interlocked.Decrement(ref inside);
        }));
        Peer peer = server.Connect();
        string lines = string.Concat(Enumerable.Range(0, 400).Select(number => $"{number}\n"));

        peer.Send(lines);
        peer.HalfClose();

        Assert.Equal(lines, peer.ReceiveToEnd().Text());
    }

    [Theory, EveryModel(Clients = 2, Variants = false)]
    public void Open_sessions_can_be_listed_and_kicked(string model)
    {
        var everyone = new ConnectionGroup();
        using var server = new ScriptServer(model, listener: new() { Group = everyone }, createHandler: () => new AsyncLines(
            (_, session) => session.WriteFrameAsync(System.Text.Encoding.ASCII.GetBytes($"{session.Id}"))));
        Peer kicked = server.Connect();
        Peer other = server.Connect();
        string id = kicked.Ask("who");
        Assert.NotEqual(id, other.Ask("who"));

        ConnectionHandle handle = everyone.Single(session => $"{session.Id}" == id);
        Assert.Equal((kicked.Socket.LocalEndPoint, kicked.Socket.RemoteEndPoint), (handle.RemoteEndPoint, handle.LocalEndPoint));
        Assert.True(handle.BytesReceived >= 4 && handle.BytesSent >= 2);
        CancellationToken closed = handle.Closed;
        handle.Abort();

        kicked.WaitUntilClosed();
        Wait.Until(() => closed.IsCancellationRequested && everyone.Count == 1, "the session to go");
        Assert.Equal(1, everyone.Broadcast("all\n"u8));
        Assert.Equal("all", other.ReceiveLine());
    }

    private async ValueTask EchoSlowlyAsync(ReadOnlyMemory<byte> frame, Session session)
    {
        await Task.Delay(Second, _clock);
        session.WriteFrame(frame.Span);
    }

    private TestConnection Connect(FrameHandler handler) => new(handler, clock: _clock);
}
