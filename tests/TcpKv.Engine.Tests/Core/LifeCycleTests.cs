using System.Diagnostics;
using System.Text;

namespace TcpKv.Engine.Tests.Core;

public sealed class LifeCycleTests
{
    private readonly ScriptState _script = new();
    private readonly CheckedPool _pool = new();

    [Fact]
    public void An_idle_connection_holds_no_buffer()
    {
        TestConnection connection = Connect();
        Assert.Equal("", Text(connection.Receive("unfin"u8)));
        Assert.NotEqual(0, _pool.RentedBytes);
        Assert.Equal("unfinished\n", Text(connection.Receive("ished\n"u8)));
        Assert.Equal(0, _pool.RentedBytes);
    }

    [Fact]
    public void A_few_bytes_after_a_large_frame_do_not_keep_its_buffer()
    {
        TestConnection connection = Connect();
        connection.Receive(Encoding.ASCII.GetBytes(new string('x', 1_000_000)));
        connection.Receive("\nnext"u8);
        Assert.InRange(_pool.RentedBytes, 1, 4096);
    }

    [Fact]
    public void Half_close_waits_for_owed_replies_and_drops_the_unfinished_frame()
    {
        TestConnection connection = Connect();
        connection.Receive("timer 50\nheld\nunfinished"u8);
        connection.ReceiveEnd();
        Assert.False(connection.HasEnded);
        Assert.Equal("rang\nheld\n", Text(connection.Wait(TimeSpan.FromMilliseconds(50))));
        Assert.Equal((true, false, CloseReason.PeerClosed), (connection.IsClosed, connection.WasReset, connection.CloseReason));
    }

    [Fact]
    public void A_close_lingers_for_three_seconds_and_drops_input_meanwhile()
    {
        TestConnection connection = Connect();
        Assert.Equal("first\n", Text(connection.Receive("first\nclose\nignored\n"u8)));
        connection.Wait(TimeSpan.FromSeconds(2.9));
        Assert.Equal((true, true, false), (connection.HasEnded, connection.WantsInput, connection.IsClosed));
        Assert.Empty(connection.Receive("ignored\n"u8));
        connection.Wait(TimeSpan.FromSeconds(0.2));
        Assert.Equal((true, false), (connection.IsClosed, connection.WasReset));
    }

    [Theory]
    [InlineData("last\n", true)]
    [InlineData("last\nmore", false)]
    public void A_close_without_linger_lingers_only_if_more_bytes_came(string input, bool closesAtOnce)
    {
        TestConnection connection = Connect();
        Assert.Equal("last\n", Text(connection.Receive(Encoding.ASCII.GetBytes(input))));
        Assert.Equal((true, closesAtOnce), (connection.HasEnded, connection.IsClosed));
    }

    [Fact]
    public void Full_output_pauses_reading_until_the_peer_catches_up()
    {
        TestConnection connection = Connect();
        connection.AllowOutput(0);
        connection.Receive(Encoding.ASCII.GetBytes(string.Concat(Enumerable.Repeat("fill 10000\n", 1000))));
        Assert.False(connection.WantsInput);
        Assert.InRange(_pool.RentedBytes, 128 * 1024, 512 * 1024);
        Assert.Equal(10_000_000, connection.AllowOutput(long.MaxValue).Length);
        Assert.True(connection.WantsInput);
    }

    [Fact]
    public void Async_replies_keep_their_order_and_their_backlog_pauses_reading()
    {
        TestConnection connection = Connect(new() { MaxPendingReplies = 2 });
        connection.Receive("await a\nbetween\nawait b\nafter\n"u8);
        Assert.False(connection.WantsInput);
        _script.Open("b");
        Assert.Empty(connection.TakeOutput());
        _script.Open("a");
        Assert.Equal("a\nbetween\nb\nafter\n", Text(connection.TakeOutput()));
    }

    [Fact]
    public void A_failed_task_closes_after_the_replies_before_it_and_sends_none_after()
    {
        TestConnection connection = Connect();
        connection.Receive("await a\nawait b\nafter\n"u8);
        _script.Gate("b").SetException(new TimeoutException());
        _script.Open("a");
        Assert.Equal("a\n", Text(connection.TakeOutput()));
        Assert.Equal((true, CloseReason.HandlerFailed), (connection.HasEnded, connection.CloseReason));
        Assert.IsType<TimeoutException>(connection.Failure);
    }

    [Fact]
    public void A_handle_sends_what_it_accepted_before_its_close_and_nothing_after()
    {
        TestConnection connection = Connect();
        connection.Receive("subscribe\n"u8);
        ConnectionHandle handle = _script.Handles.Single();
        Assert.True(handle.TrySend("before\n"u8));
        handle.Close();
        Assert.False(handle.TrySend("after\n"u8));
        Assert.Equal("before\n", Text(connection.TakeOutput()));
        Assert.True(handle.IsClosed);
    }

    [Fact]
    public void A_push_is_refused_once_the_last_output_is_leaving()
    {
        TestConnection connection = Connect();
        connection.AllowOutput(0);
        connection.Receive("subscribe\n"u8);
        ConnectionHandle handle = _script.Handles.Single();
        Assert.True(handle.TrySend("before\n"u8));

        connection.ReceiveEnd();
        Assert.False(handle.TrySend("after\n"u8));
        Assert.Equal("subscribe\nbefore\n", Text(connection.AllowOutput(long.MaxValue)));
    }

    [Fact]
    public void A_frame_past_the_limit_closes_the_connection()
    {
        TestConnection connection = Connect(new() { MaxFrameBytes = 8 });
        Assert.Equal("1234567\n", Text(connection.Receive("1234567\n12345678\n"u8)));
        Assert.Equal(CloseReason.FrameTooLarge, connection.CloseReason);
    }

    [Fact]
    public void A_handler_that_claims_too_many_bytes_fails_only_its_connection()
    {
        var connection = new TestConnection(new Greedy());
        connection.Receive("x"u8);
        Assert.Equal(CloseReason.HandlerFailed, connection.CloseReason);
        Assert.Equal("OnReceive returned 2, but was given 1 bytes.", connection.Failure?.Message);
    }

    [Fact]
    public void A_prefetch_that_throws_fails_only_its_connection()
    {
        var connection = new TestConnection(new Hasty());
        connection.Prefetch("x"u8);
        Assert.Empty(connection.Receive("x"u8));
        Assert.Equal((true, CloseReason.HandlerFailed), (connection.HasEnded, connection.CloseReason));
        Assert.Equal("Pass 0.", connection.Failure?.Message);
    }

    [Fact]
    public void A_trace_listener_that_throws_at_the_close_keeps_no_slot()
    {
        using var listener = new ActivityListener
        {
            ShouldListenTo = source => source.Name == "TcpKv.Engine",
            Sample = (ref ActivityCreationOptions<ActivityContext> _) => ActivitySamplingResult.AllData,
            ActivityStopped = activity =>
            {
                // Other tests' connections come here too.
                if (activity.GetTagItem("tcpkv.port") is "Traced") throw new InvalidOperationException("The exporter failed.");
            },
        };
        ActivitySource.AddActivityListener(listener);
        var server = new SimulatedServer(new());
        server.Connect(new ScriptHandler(_script), new() { Name = "Traced" }).ArriveAtEnd();
        Assert.Equal((1, 0), (_script.Closes.Count, server.Context.Admission.Open));
    }

    private static string Text(byte[] bytes) => Encoding.ASCII.GetString(bytes);

    private TestConnection Connect(ListenerOptions? listener = null) => new(_pool, new ScriptHandler(_script), listener);

    private sealed class Greedy : FrameHandler
    {
        public override int OnReceive(ReadOnlySpan<byte> input, ref Outbox outbox) => input.Length + 1;
    }

    private sealed class Hasty() : FramedHandler(Framing.Lines)
    {
        public override void Prefetch(ReadOnlySpan<byte> input, int pass) => throw new InvalidOperationException($"Pass {pass}.");

        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox) => WriteFrame(payload, ref outbox);
    }
}
