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
        SimulatedConnection[] clients = Connect(server, 50);
        foreach (SimulatedConnection client in clients)
        {
            client.AllowOutput(0);
            client.Arrive("fill 1000000\n"u8);
        }
        Assert.InRange(server.Context.BufferedBytes, server.Context.Budget.Ceiling, server.Context.Budget.Ceiling + 2 * Megabyte);
        Assert.DoesNotContain(clients[..20], client => client.IsClosed);
        Assert.All(clients[23..], client => Assert.Equal((true, CloseReason.BufferLimit), (client.IsClosed, client.Reason)));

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

    [Theory]
    [InlineData(12, 0, 0)]
    [InlineData(25, 5, 6)]
    public void Under_Kestrel_with_no_limit_given_stalled_readers_are_closed_only_down_to_the_ceiling(int readerCount, int fewestClosed, int mostClosed)
    {
        // The limit is 4 MB, and the ceiling 20.
        var server = new SimulatedServer(new() { IsTransport = true, SendTimeoutSeconds = 0 }, availableBytes: 32 * Megabyte);
        SimulatedConnection[] readers = Connect(server, readerCount);
        foreach (SimulatedConnection reader in readers)
        {
            reader.AllowOutput(0);
            reader.Arrive("fill 1000000\n"u8);
        }

        server.Wait(TimeSpan.FromMinutes(1));
        Assert.InRange(readers.Count(reader => reader.IsClosed), fewestClosed, mostClosed);
    }

    [Fact]
    public void A_sender_of_a_byte_a_second_stays_and_the_others_pass_it()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 1, FrameTimeoutSeconds = 0 });
        SimulatedConnection[] clients = Connect(server, 2);
        SendLetters(clients[0], 2 * Megabyte);
        Drip(server, clients[..1], seconds: 30);

        for (int frame = 0; frame < 3; frame++) SendLine(server, clients[1], Megabyte);
        Assert.Equal(3 * (Megabyte + 1), clients[1].Sent.WrittenCount);
        clients[0].Arrive("\n"u8);
        Assert.Equal(2 * Megabyte + 31, clients[0].Sent.WrittenCount);
    }

    [Fact]
    public void A_slow_reader_stays_and_the_others_get_their_long_replies()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 1 });
        server.Context.Budget.Add(2 * Megabyte);
        SimulatedConnection[] clients = Connect(server, 2);
        clients[0].AllowOutput(0);
        foreach (SimulatedConnection client in clients) client.Arrive("stream 1000000\n"u8);
        for (int second = 0; second < 3; second++)
        {
            clients[0].AllowOutput(1);
            server.Wait(TimeSpan.FromSeconds(1));
        }
        Assert.Equal([3, 1_000_000], clients.Select(client => client.Sent.WrittenCount));
        Assert.False(clients[0].IsClosed);
    }

    [Theory]
    [InlineData(4096, 9)]
    [InlineData(16, 5)]
    [InlineData(1, 1)]
    public void A_crowd_of_slow_senders_gets_only_a_few_frames_beyond_the_limit(long availableMb, int frames)
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 1, FrameTimeoutSeconds = 0 }, availableMb * Megabyte);
        server.Context.Budget.Add(5 * Megabyte);
        SimulatedConnection[] clients = Connect(server, 20);
        foreach (SimulatedConnection client in clients) SendLetters(client, 10_000);
        Drip(server, clients, seconds: 60);

        Assert.Equal((frames, 20 - frames), (clients.Count(client => client.WantsInput), server.Context.Budget.Waiting));
        Assert.DoesNotContain(clients, client => client.IsClosed);
    }

    [Fact]
    public void Transfers_stop_when_their_room_goes_and_resume_before_those_that_never_began()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 32 });
        server.Context.Budget.Add(29 * Megabyte);
        SimulatedConnection[] clients = Connect(server, 6);
        foreach (SimulatedConnection client in clients) SendLetters(client, 10_000);
        Assert.Equal([true, true, true, true, false, false], clients.Select(client => client.WantsInput));

        server.Context.Budget.Add(4 * Megabyte);
        server.Wait(SimulatedServer.Tick);
        foreach (SimulatedConnection client in clients) SendLetters(client, 10_000);
        Assert.Equal([true, false, false, false, false, false], clients.Select(client => client.WantsInput));

        clients[0].Arrive("\n"u8);
        server.Run();
        Assert.Single(clients[1..4], client => client.WantsInput);
    }

    [Fact]
    public void Holders_that_stall_and_then_lose_their_permits_are_closed_as_soon_as_any()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 32 });
        server.Context.Budget.Add(16 * Megabyte + 1);
        SimulatedConnection[] clients = Connect(server, 8);
        foreach (SimulatedConnection client in clients) Assert.Equal(100_000, SendLetters(client, 100_000));

        server.Context.Budget.Add(20 * Megabyte);
        server.Context.Budget.Sweep();
        server.Wait(TimeSpan.FromSeconds(4));
        Assert.All(clients, client => Assert.Equal((true, CloseReason.BufferLimit), (client.IsClosed, client.Reason)));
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
    public void A_frame_that_needs_no_permit_costs_no_connection_beyond_the_ceiling()
    {
        var server = new SimulatedServer(new() { MaxBufferMb = 2 }, availableBytes: 8 * Megabyte);
        server.Context.Budget.Add(8 * Megabyte);
        var admitted = new TaskCompletionSource();
        SimulatedConnection client = server.Connect(new AwaitingEcho(() => admitted.Task));
        SendLetters(client, BufferBudget.SmallBytes);
        client.Arrive([.. Letters.AsSpan(0, BufferBudget.SmallBytes - 1), (byte)'\n']);
        admitted.SetResult();
        server.Run();
        Assert.Equal((false, 2 * BufferBudget.SmallBytes), (client.IsClosed, client.Sent.WrittenCount));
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
        var budget = new BufferBudget(new() { MaxBufferMb = 8 }, availableBytes: 1L << 30);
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

    private static void Drip(SimulatedServer server, SimulatedConnection[] clients, int seconds)
    {
        for (int second = 0; second < seconds; second++)
        {
            foreach (SimulatedConnection client in clients) SendLetters(client, 1);
            server.Wait(TimeSpan.FromSeconds(1));
        }
    }

    private static SimulatedConnection[] Connect(SimulatedServer server, int count) =>
        [.. Enumerable.Range(0, count).Select(_ => server.Connect(new ScriptHandler(new ScriptState())))];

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
