using TcpKv.Engine.Core;
using TcpKv.Engine.Models.IoUring;

namespace TcpKv.Engine.Tests.Core;

public sealed class BudgetTests
{
    private const int Megabyte = 1 << 20;

    private static readonly byte[] Letters = [.. Enumerable.Repeat((byte)'x', 64 * 1024)];

    [Fact]
    public void A_crowd_of_unfinished_frames_stays_near_the_budget()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 8 });
        SimulatedConnection[] crowd = Connect(server, 200);
        long most = 0;
        for (int round = 0; round < 12; round++)
        {
            foreach (SimulatedConnection client in crowd) SendLetters(client, Letters.Length);
            server.Wait(SimulatedServer.Tick);
            most = Math.Max(most, server.Context.BufferedBytes);
        }
        // Each may make one full read before it hears that memory is short, and one may go beyond the limit.
        Assert.InRange(most, 4 * Megabyte, 8 * Megabyte + crowd.Length * Letters.Length + 2 * Megabyte);
    }

    [Fact]
    public void Holders_are_left_alone_below_the_limit_and_then_closed_largest_first()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 8 });
        SimulatedConnection[] clients = Connect(server, 4);
        SendLetters(clients[0], 100_000);
        SendLetters(clients[1], 3 * Megabyte);
        server.Wait(TimeSpan.FromSeconds(5));
        Assert.DoesNotContain(clients, client => client.IsClosed);

        for (int round = 0; round < 100 && !clients[1].IsClosed; round++)
        {
            SendLetters(clients[2], Letters.Length);
            SendLetters(clients[3], Letters.Length);
            server.Wait(SimulatedServer.Tick);
        }
        Assert.Equal([false, true, false, false], clients.Select(client => client.IsClosed));
        Assert.Equal(CloseReason.BufferLimit, clients[1].Reason);
    }

    [Fact]
    public void One_connection_can_finish_a_frame_that_is_larger_than_the_budget()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 1 });
        SimulatedConnection client = Connect(server, 1)[0];
        Assert.Equal(3 * Megabyte, SendLetters(client, 3 * Megabyte));
        client.Arrive("\n"u8);
        Assert.Equal(3 * Megabyte + 1, client.Sent.WrittenCount);
    }

    [Fact]
    public void Large_replies_that_cannot_wait_stop_at_the_ceiling()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 4 }, availableBytes: 32 * Megabyte);
        foreach (SimulatedConnection client in Connect(server, 50))
        {
            client.AllowOutput(0);
            client.Arrive("fill 1000000\n"u8);
            Assert.InRange(server.Context.BufferedBytes, 0, server.Context.Budget.Ceiling + 2 * Megabyte);
        }

        SimulatedConnection small = Connect(server, 1)[0];
        small.Arrive("hello\n"u8);
        Assert.Equal("hello\n"u8, small.Sent.WrittenSpan);
    }

    [Fact]
    public void A_burst_of_large_buffers_leaves_room_in_the_pool_for_small_ones()
    {
        var pool = new BufferPool(maxKeptBytes: 4 * Megabyte, pins: false);
        List<byte[]> burst = [.. Enumerable.Range(0, 8).Select(_ => pool.Rent(Megabyte))];
        burst.ForEach(array => pool.Return(array));

        byte[] small = pool.Rent(16 * 1024);
        pool.Return(small);
        Assert.Same(small, pool.Rent(16 * 1024));
    }

    [Fact]
    public void Readers_that_the_kernel_sees_moving_stay_while_a_stalled_one_is_closed()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 1 });
        SimulatedConnection[] readers = Connect(server, 5);
        foreach (SimulatedConnection reader in readers)
        {
            reader.AllowOutput(0);
            reader.Arrive("fill 1000000\n"u8);
        }

        // The window of a slow reader opens only now and then.
        for (int step = 1; step <= 4; step++)
        {
            server.Wait(TimeSpan.FromSeconds(6));
            foreach (SimulatedConnection reader in readers[1..]) reader.Delivery = new Delivery(true, false, step, TimeSpan.Zero);
        }
        Assert.Equal([true, false, false, false, false], readers.Select(reader => reader.IsClosed));
        Assert.Equal(CloseReason.BufferLimit, readers[0].Reason);
    }

    [Fact]
    public void A_sender_of_a_byte_a_second_stays_and_so_does_one_that_is_kept_waiting()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 1, FrameTimeoutSeconds = 0 });
        SimulatedConnection[] clients = Connect(server, 2);
        SendLetters(clients[0], 2 * Megabyte);
        server.Run();
        Assert.InRange(SendLetters(clients[1], Megabyte), 1, 4 * BufferBudget.SmallBytes);
        for (int second = 0; second < 30; second++)
        {
            Assert.Equal(1, SendLetters(clients[0], 1));
            server.Wait(TimeSpan.FromSeconds(1));
        }
        Assert.Equal(1, server.Context.Budget.Waiting);

        clients[0].Arrive("\n"u8);
        server.Run();
        Assert.Equal(Megabyte, SendLetters(clients[1], Megabyte));
    }

    [Fact]
    public void Handlers_that_await_with_their_frames_starve_no_request_and_no_close()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 2 });
        var never = new TaskCompletionSource();
        SimulatedConnection[] holders = [.. Enumerable.Range(0, 6).Select(_ => server.Connect(new AwaitingEcho(() => never.Task)))];
        foreach (SimulatedConnection holder in holders) SendLine(server, holder, Megabyte - 1);
        Assert.True(server.Context.Budget.IsFull);

        SimulatedConnection other = Connect(server, 1)[0];
        other.Arrive("hello\n"u8);
        Assert.Equal("hello\n"u8, other.Sent.WrittenSpan);
        SendLine(server, other, Megabyte);
        Assert.Equal(6 + Megabyte + 1, other.Sent.WrittenCount);

        server.Wait(TimeSpan.FromSeconds(20));
        Assert.All(holders, holder => Assert.True(holder.WantsInput, "It was closed, or its peer's close would go unseen."));
    }

    [Fact]
    public void Frames_that_handlers_keep_slow_to_a_trickle_at_the_ceiling_and_cost_no_connection()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 2 }, availableBytes: 8 * Megabyte);
        var never = new TaskCompletionSource();
        SimulatedConnection[] clients = [.. Enumerable.Range(0, 20).Select(_ => server.Connect(new AwaitingEcho(() => never.Task)))];
        int[] left = [.. clients.Select(_ => Megabyte - 1)];
        SendFor(100 * SimulatedServer.Tick);
        long held = server.Context.BufferedBytes;
        Assert.InRange(held, 6 * Megabyte, 8 * Megabyte);

        SendFor(TimeSpan.FromSeconds(31));
        Assert.InRange(server.Context.BufferedBytes - held, Megabyte / 2, 2 * Megabyte);
        Assert.DoesNotContain(clients, client => client.IsClosed);

        void SendFor(TimeSpan time)
        {
            for (; time > TimeSpan.Zero; time -= SimulatedServer.Tick)
            {
                for (int index = 0; index < clients.Length; index++)
                {
                    if (left[index] > 0 && (left[index] -= SendLetters(clients[index], left[index])) == 0) clients[index].Arrive("\n"u8);
                }
                server.Wait(SimulatedServer.Tick);
            }
        }
    }

    [Fact]
    public void Frames_that_begin_beyond_the_ceiling_wait_and_cost_no_connection()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 2 }, availableBytes: 8 * Megabyte);
        server.Context.Budget.Add(8 * Megabyte);
        SimulatedConnection[] clients = Connect(server, 2);
        Assert.Equal(100_000, SendLetters(clients[0], 100_000));
        int sent = SendLetters(clients[1], 100_000);
        Assert.InRange(sent, 1, 4 * BufferBudget.SmallBytes);

        clients[0].Arrive("\n"u8);
        server.Run();
        SendLine(server, clients[1], 100_000 - sent);
        Assert.All(clients, client => Assert.Equal(100_001, client.Sent.WrittenCount));
    }

    [Fact]
    public void A_holder_that_slowly_reads_what_the_kernel_has_stays_until_it_stops()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 1, FrameTimeoutSeconds = 0 });
        SimulatedConnection client = Connect(server, 1)[0];
        client.Arrive("hello\n"u8);
        SendLetters(client, 2 * Megabyte);
        for (int step = 1; step <= 3; step++)
        {
            client.Delivery = new Delivery(true, false, step, TimeSpan.Zero);
            server.Wait(TimeSpan.FromSeconds(6));
        }
        Assert.False(client.IsClosed);

        server.Wait(TimeSpan.FromSeconds(10));
        Assert.Equal(CloseReason.BufferLimit, client.Reason);
    }

    [Fact]
    public void What_many_threads_add_is_counted_to_the_byte()
    {
        var budget = new BufferBudget(maxBufferMb: 8, availableBytes: 1L << 30);
        Parallel.For(0, 10_000, _ => budget.Add(1000));
        Assert.Equal((10_000_000, true), (budget.ExactlyUsed, budget.IsShort));
        Assert.InRange(budget.Used, 10_000_000 - Megabyte, 10_000_000);

        Parallel.For(0, 10_000, _ => budget.Add(-1000));
        for (int sweep = 0; sweep < 8; sweep++) budget.Sweep();
        Assert.Equal((0, false), (budget.ExactlyUsed, budget.IsShort));
    }

    [Theory]
    [InlineData(16384, 2, 256, 65536)]
    [InlineData(384, 2, 128, 65536)]
    [InlineData(384, 64, 32, 8192)]
    [InlineData(64, 256, 32, 4096)]
    public void A_rings_buffers_are_sized_from_the_memory_available(long availableMb, int loops, int buffers, int bufferBytes)
    {
        var sizes = RingSizes.For(availableMb * Megabyte, loops);
        Assert.Equal((buffers, bufferBytes), (sizes.Buffers, sizes.BufferBytes));
    }

    private static void SendLine(SimulatedServer server, SimulatedConnection client, int letters)
    {
        for (int tick = 0; (letters -= SendLetters(client, letters)) > 0 || !client.WantsInput; tick++)
        {
            Assert.True(tick < 4, "A large frame waited for more than a second.");
            server.Wait(SimulatedServer.Tick);
        }
        client.Arrive("\n"u8);
    }

    private static SimulatedConnection[] Connect(SimulatedServer server, int count) =>
        [.. Enumerable.Range(0, count).Select(_ => server.Connect(new ScriptHandler(new Stage())))];

    /// <summary>Returns how many the server took before it stopped reading.</summary>
    private static int SendLetters(SimulatedConnection client, int count)
    {
        int sent = 0;
        while (sent < count && client.WantsInput)
        {
            int part = Math.Min(Math.Min(count - sent, Letters.Length), client.ReceiveLimit);
            client.Arrive(Letters.AsSpan(0, part));
            sent += part;
        }
        return sent;
    }
}
