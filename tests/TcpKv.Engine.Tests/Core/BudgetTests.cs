using TcpKv.Engine.Core;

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
        // Each may make one full read before it hears that memory is short, and one may overdraw.
        Assert.InRange(most, 4 * Megabyte, 8 * Megabyte + crowd.Length * Letters.Length + 2 * Megabyte);
    }

    [Fact]
    public void Holders_are_left_alone_while_nobody_waits_and_then_closed_largest_first()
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
    public void Large_replies_that_cannot_wait_for_a_turn_stop_at_the_ceiling()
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
    public void Garbage_is_collected_once_a_crowd_has_been_gone_for_a_while()
    {
        var budget = new BufferBudget(maxBufferMb: null, availableBytes: 1L << 40);
        int collections = 0;
        var memoryReturn = new MemoryReturn(budget, collect: () => collections++);
        long second = 0;
        int CollectionsAfter(int seconds)
        {
            for (int passed = 0; passed < seconds; passed++) memoryReturn.Consider(++second * TimeSpan.TicksPerSecond);
            return collections;
        }

        budget.Book(100 * Megabyte);
        Assert.Equal(0, CollectionsAfter(seconds: 60));
        budget.Book(-100 * Megabyte);
        Assert.Equal(1, CollectionsAfter(seconds: 15));
        Assert.Equal(1, CollectionsAfter(seconds: 600));
    }

    private static SimulatedConnection[] Connect(SimulatedServer server, int count) =>
        [.. Enumerable.Range(0, count).Select(_ => server.Connect(new ScriptHandler(new Stage())))];

    /// <summary>Returns how many the server took before it stopped reading.</summary>
    private static int SendLetters(SimulatedConnection client, int count)
    {
        int sent = 0;
        while (sent < count && client.WantsInput)
        {
            int part = Math.Min(Math.Min(count - sent, Letters.Length), client.Account.ReceiveLimit);
            client.Arrive(Letters.AsSpan(0, part));
            sent += part;
        }
        return sent;
    }
}
