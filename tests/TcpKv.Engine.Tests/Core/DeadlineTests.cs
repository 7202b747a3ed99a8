using CsCheck;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Tests.Core;

public sealed class DeadlineTests
{
    [Fact]
    public void A_timer_is_neither_early_nor_late()
    {
        TestConnection connection = Connect(new());
        connection.Receive("timer 10\n"u8);
        Assert.Empty(connection.Wait(TimeSpan.FromMilliseconds(10) - TimeSpan.FromTicks(1)));
        Assert.Equal("rang\n"u8, connection.Wait(TimeSpan.FromTicks(1)));
    }

    [Fact]
    public void The_idle_time_counts_from_the_last_request_or_owed_reply()
    {
        TestConnection connection = Connect(new() { IdleTimeoutSeconds = 10 });
        connection.Wait(Seconds(9));
        connection.Receive("timer 60000\n"u8);
        AssertClosesAfter(connection, 70, CloseReason.IdleTimeout);
    }

    [Fact]
    public void Dripping_bytes_does_not_extend_the_frame_time()
    {
        TestConnection connection = Connect(new() { FrameTimeoutSeconds = 10 });
        connection.Receive("a"u8);
        connection.Wait(Seconds(6));
        connection.Receive("b"u8);
        AssertClosesAfter(connection, 4, CloseReason.FrameTimeout);
    }

    [Fact]
    public void Each_frame_gets_its_own_time()
    {
        TestConnection connection = Connect(new() { FrameTimeoutSeconds = 10 });
        connection.Receive("a"u8);
        connection.Wait(Seconds(6));
        connection.Receive("\nb"u8);
        AssertClosesAfter(connection, 10, CloseReason.FrameTimeout);
    }

    [Fact]
    public void The_frame_time_stands_still_while_the_server_is_not_reading()
    {
        TestConnection connection = Connect(new() { FrameTimeoutSeconds = 10 });
        connection.Receive("timer 60000\nunfinished"u8);
        AssertClosesAfter(connection, 70, CloseReason.FrameTimeout);
    }

    [Fact]
    public void Any_progress_restarts_the_send_time_and_none_ends_in_a_reset()
    {
        TestConnection connection = Connect(new() { SendTimeoutSeconds = 10 });
        connection.AllowOutput(0);
        connection.Receive("fill 1000\n"u8);
        connection.Wait(Seconds(9));
        connection.AllowOutput(1);
        AssertClosesAfter(connection, 10, CloseReason.SendTimeout);
        Assert.True(connection.WasReset);
    }

    [Fact]
    public void A_time_out_of_zero_is_no_limit()
    {
        TestConnection connection = Connect(new() { FrameTimeoutSeconds = 0, SendTimeoutSeconds = 0 });
        connection.AllowOutput(0);
        connection.Receive("fill 1000\nunfinished"u8);
        connection.Wait(TimeSpan.FromDays(100));
        Assert.Null(connection.CloseReason);
    }

    [Fact]
    public void The_heap_gives_connections_in_the_order_of_their_latest_deadlines()
    {
        Gen<long> due = Gen.OneOf(Gen.Long[0, 50], Gen.Const(ServerContext.Never));
        Gen.Select(Gen.Int[0, 15], due).Array.Sample(
            changes =>
            {
                Connection[] connections = [.. Enumerable.Range(0, 16).Select(_ => Connect(new()).Core)];
                var heap = new DeadlineHeap();
                var latest = new Dictionary<Connection, long>();
                foreach ((int index, long at) in changes) heap.Set(connections[index], latest[connections[index]] = at);

                List<long> taken = [];
                while (heap.TakeDue(50) is { } connection) taken.Add(latest[connection]);
                Assert.Equal(latest.Values.Where(at => at != ServerContext.Never).Order(), taken);
            },
            seed: "0N0XIzNsQ0O2", threads: 1);
    }

    [Fact]
    public void A_time_out_that_falls_between_two_short_sends_sees_that_output_is_leaving()
    {
        var server = new SimulatedServer(new() { IdleTimeoutSeconds = 1 });
        SimulatedConnection client = server.Connect(new ScriptHandler(new ScriptState()));
        client.AllowOutput(0);
        Assert.True(client.Handle.TrySend(new byte[1 << 20]));
        client.IsInputQueued = true;
        for (int step = 0; step < 100; step++)
        {
            client.AllowOutput(10);
            server.Skip(Seconds(0.05));
        }
        Assert.Equal(ConnectionState.Open, client.State);
    }

    private static TimeSpan Seconds(double seconds) => TimeSpan.FromSeconds(seconds);

    private static TestConnection Connect(TcpServerOptions options) => new(new ScriptHandler(new ScriptState()), options: options);

    private static void AssertClosesAfter(TestConnection connection, double seconds, CloseReason reason)
    {
        connection.Wait(Seconds(seconds - 0.001));
        Assert.Null(connection.CloseReason);
        connection.Wait(Seconds(0.1));
        Assert.Equal(reason, connection.CloseReason);
    }
}
