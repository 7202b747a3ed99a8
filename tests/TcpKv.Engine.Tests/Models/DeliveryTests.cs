using System.Net.Sockets;
using System.Text;

namespace TcpKv.Engine.Tests.Models;

/// <summary>Every reply reaches its own client, whole and in order.</summary>
public sealed class DeliveryTests
{
    [Theory, EveryModel]
    public void Half_close_still_delivers_owed_replies(string model)
    {
        using var server = new ScriptServer(model);
        Peer peer = server.Connect();
        peer.Send("timer 20\nstream 3000000\nunfinished");
        peer.HalfClose();
        AssertSame([.. "rang\n"u8, .. ScriptHandler.Pattern(3_000_000)], peer.ReceiveToEnd());
        Assert.Equal(CloseReason.PeerClosed, server.WaitForClose());
    }

    [Theory, EveryModel]
    public void A_client_that_writes_junk_before_it_reads_still_gets_its_replies(string model)
    {
        using var server = new ScriptServer(model);
        Peer peer = server.Connect();
        peer.Send("fill 100000\nclose\n");
        peer.Send(new byte[8_000_000]);
        AssertSame(ScriptHandler.Pattern(100_000), peer.ReceiveToEnd());
    }

    [Theory, EveryModel]
    public void A_short_lived_connection_gets_its_reply_and_then_the_end(string model)
    {
        using var server = new ScriptServer(model, listener: new() { ShortLived = true });
        for (int client = 0; client < 4; client++)
        {
            Peer peer = server.Connect();
            peer.Send("last\n");
            Assert.Equal("last\n"u8, peer.ReceiveToEnd());

            // Over TLS the server always lingers, since the peer's close_notify may be on its way.
            if (model.EndsWith(ScriptServer.OverTls, StringComparison.Ordinal)) peer.Dispose();
        }
        Wait.Until(() => server.Open == 0, "every slot to be given back");
    }

    [Theory, EveryModel]
    public void A_short_lived_connection_may_send_and_receive_more_than_one_call_takes(string model)
    {
        using var server = new ScriptServer(model, listener: new() { ShortLived = true });
        string line = new string('x', 40_000) + "\n";
        Peer peer = server.Connect();
        peer.Send(line + "write-and-close 8000000\n");
        AssertSame([.. Encoding.ASCII.GetBytes(line), .. ScriptHandler.Pattern(8_000_000)], peer.ReceiveToEnd());
    }

    [Theory, EveryModel(Clients = 2)]
    public void A_client_that_never_reads_is_paused_and_loses_nothing(string model)
    {
        const int Requests = 1000, ReplyBytes = 251 * 100;
        using var server = new ScriptServer(model, options => options.Loops = 1);
        Peer slow = server.Connect();
        slow.Send(string.Concat(Enumerable.Repeat($"fill {ReplyBytes}\n", Requests)));
        Wait.Until(() => server.Gauges.Paused == 1, "reading to pause");
        server.ConnectAndGreet();
        Assert.InRange(server.Counters.Requests, 1, Requests / 2);

        byte[] expected = ScriptHandler.Pattern(ReplyBytes);
        for (int request = 0; request < Requests; request++) AssertSame(expected, slow.Receive(ReplyBytes));
        Wait.Until(() => server.Gauges.Paused == 0, "reading to resume");
    }

    [Theory, EveryModel(Tls = false)]
    public void Little_of_a_flood_is_read_before_its_sender_is_paused(string model)
    {
        using var server = new ScriptServer(model);
        Peer peer = server.ConnectAndGreet();
        byte[] flood = Encoding.ASCII.GetBytes(new StringBuilder().Insert(0, "fill 25100\n", 400_000).ToString());

        // The kernel queues what it can of the flood while the handler holds its thread.
        peer.Send("block gate\n");
        Wait.Until(() => server.Script.GatesAwaited == 1, "the handler to block");
        peer.Socket.Blocking = false;
        peer.Socket.Send(flood, SocketFlags.None, out _);
        server.Script.Open("gate");

        Wait.Until(() => server.Gauges.Paused == 1, "reading to pause");
        Assert.InRange(server.Counters.BytesReceived, 1, 256 * 1024);
    }

    [Theory, EveryModel(Clients = 2, Variants = false)]
    public async Task A_busy_client_does_not_starve_another(string model)
    {
        using var server = new ScriptServer(model, options => options.Loops = 1);
        Peer busy = server.ConnectAndGreet(), quiet = server.ConnectAndGreet();
        byte[] flood = Encoding.ASCII.GetBytes(string.Concat(Enumerable.Repeat("x\n", 50_000)));
        bool isOver = false;
        Task writer = OnOwnThread(() =>
        {
            while (!Volatile.Read(ref isOver)) busy.Send(flood);
            busy.Send("close\n");
        });
        Task reader = OnOwnThread(() => busy.WaitUntilClosed());

        Wait.Until(() => server.Counters.Requests > 50_000, "the flood to begin");
        for (int request = 0; request < 10; request++) Assert.Equal($"{request}", quiet.Ask($"{request}"));
        Volatile.Write(ref isOver, true);
        await Task.WhenAll(writer, reader);
    }

    [Theory, EveryModel(Clients = 16)]
    public async Task No_client_gets_the_bytes_of_one_that_reset_with_operations_in_flight(string model)
    {
        // With a short queue in the kernel, a send is left waiting after kilobytes and not megabytes.
        using var server = new ScriptServer(model, listener: new() { KernelSendQueueBytes = 16 * 1024 });

        // Descriptors and slots are reused below the TLS stage, so the rounds in plain text do most of the work, without the handshakes' cost.
        int rounds = model.EndsWith(ScriptServer.OverTls, StringComparison.Ordinal) ? 2 : 20;
        await Task.WhenAll(Enumerable.Range(0, 8).Select(client => OnOwnThread(() =>
        {
            for (int round = 0; round < rounds; round++)
            {
                Peer rude = server.Connect();
                rude.Send("stream 50000000\n");
                rude.Receive(1);
                rude.Reset();

                byte[] own = Encoding.ASCII.GetBytes(new string((char)('A' + client), 1 + round * 1000) + "\n");
                using Peer polite = server.Connect();
                polite.Send(own);
                AssertSame(own, polite.Receive(own.Length));
            }
        })));
        Wait.Until(() => server.Open == 0, "every slot to be given back");
    }

    [Theory, EveryModel(Clients = 200, Tls = false)]
    public void Many_clients_that_all_send_at_once_get_their_own_replies(string model)
    {
        using var server = new ScriptServer(model);
        Peer[] peers = [.. Enumerable.Range(0, 200).Select(_ => server.Connect())];
        for (int round = 0; round < 3; round++)
        {
            foreach ((int index, Peer peer) in peers.Index()) peer.Send($"{round}:{index}\n");
            foreach ((int index, Peer peer) in peers.Index()) Assert.Equal($"{round}:{index}", peer.ReceiveLine());
        }
    }

    [Theory, EveryModel]
    public void Urgent_data_does_not_stall_the_bytes_behind_it(string model)
    {
        using var server = new ScriptServer(model);
        Peer peer = server.ConnectAndGreet();
        peer.Send("await first\nbe");
        peer.Socket.Send("!"u8, SocketFlags.OutOfBand);
        peer.Send("hind\n");
        server.Script.Open("first");
        Assert.Equal(("first", "behind"), (peer.ReceiveLine(), peer.ReceiveLine()));
    }

    [Theory, EveryModel]
    public void Other_threads_reach_a_connection_that_is_waiting_for_input(string model)
    {
        using var server = new ScriptServer(model);
        Peer peer = server.Connect();
        peer.Ask("subscribe");
        ConnectionHandle handle = server.Script.Handles.Single();
        Assert.Equal(peer.Socket.LocalEndPoint, handle.RemoteEndPoint);

        peer.Send("await slow\n");
        Wait.Until(() => server.Script.GatesAwaited == 1, "the request to be read");
        server.Script.Open("slow");
        Assert.Equal("slow", peer.ReceiveLine());
        handle.Wake();
        Assert.Equal("woke", peer.ReceiveLine());
        for (int push = 0; push < 1000; push++) Assert.True(handle.TrySend(Encoding.ASCII.GetBytes($"{push}\n")));
        handle.Close();
        Assert.Equal(string.Concat(Enumerable.Range(0, 1000).Select(push => $"{push}\n")), Encoding.ASCII.GetString(peer.ReceiveToEnd()));
    }

    [Theory, EveryModel]
    public void A_reply_for_a_client_that_has_gone_reaches_nobody(string model)
    {
        using var server = new ScriptServer(model);
        Peer gone = server.Connect();
        gone.Ask("subscribe\nawait late");
        gone.Reset();
        Assert.Equal(CloseReason.ConnectionLost, server.WaitForClose());

        Peer next = server.ConnectAndGreet();
        server.Script.Open("late");
        Assert.False(server.Script.Handles.Single().TrySend("late\n"u8));
        Assert.Equal("own", next.Ask("own"));
    }

    private static Task OnOwnThread(Action work) =>
        Task.Factory.StartNew(work, CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);

    private static void AssertSame(ReadOnlySpan<byte> expected, ReadOnlySpan<byte> actual) =>
        Assert.Equal((expected.Length, expected.Length), (actual.Length, expected.CommonPrefixLength(actual)));
}
