using System.Net.Sockets;

namespace TcpKv.Engine.Tests.Models;

public sealed class LimitTests
{
    [Theory, EveryModel(Clients = 3, Tls = false)]
    public void Past_the_connection_limit_a_client_is_refused_until_a_slot_is_free(string model)
    {
        using var server = new ScriptServer(model, options => options.MaxConnections = 2);
        Peer first = server.ConnectAndGreet();
        server.ConnectAndGreet();
        for (int client = 0; client < 50; client++) server.Connect().WaitUntilClosed();
        Wait.Until(() => server.Server.Context.Admission.Refused == 50, "the refusals to be counted");
        server.Log.ExpectOne("MaxConnections is reached");

        first.HalfClose();
        Wait.Until(() => server.Open == 1, "the slot");
        server.ConnectAndGreet();
    }

    [Fact]
    public void Past_the_thread_limit_a_client_is_refused_and_the_others_go_on()
    {
        using var server = new ScriptServer(Contenders.ThreadPerConnection, options => options.MaxThreads = 1);
        Peer first = server.ConnectAndGreet();
        Assert.Empty(server.Connect().ReceiveToEnd());
        Assert.Equal("rang", first.Ask("timer 1"));
        server.Log.ExpectOne("MaxThreads");
    }

    [Theory, EveryModel(Tls = false)]
    public void A_storm_of_resets_leaks_no_slot(string model)
    {
        using var server = new ScriptServer(model);
        for (int client = 0; client < 300; client++)
        {
            Peer peer = server.Connect();
            peer.Send("fill 70000\nunfinished"[..(client % 21)]);
            peer.Reset();
        }
        server.ConnectAndGreet();
        Wait.Until(() => server.Open == 1 && server.Script.Closes.Count == server.Counters.Accepted - 1, "the others to be closed, each once");
    }

    [Theory, EveryModel(Clients = 8, Variants = false)]
    public void An_exception_closes_only_its_own_connection_and_is_logged_once(string model)
    {
        using var server = new ScriptServer(model, options => options.Loops = 1);
        Peer bystander = server.ConnectAndGreet();
        for (int client = 0; client < 3; client++)
        {
            using Peer peer = server.Connect();
            peer.Send("before\nthrow\nafter\n");
            Assert.Equal("before\n"u8, peer.ReceiveToEnd());
        }
        Assert.Equal("still", bystander.Ask("still"));
        Assert.Equal(CloseReason.HandlerFailed, server.WaitForClose());
        server.Log.ExpectOne("handler failed");
    }

    [Theory, EveryModel(Variants = false)]
    public void An_idle_client_is_closed_in_order(string model) =>
        AssertTimesOut(model, options => options.IdleTimeoutSeconds = 0.05, "", CloseReason.IdleTimeout);

    [Theory, EveryModel(Variants = false)]
    public void An_unfinished_frame_times_out(string model) =>
        AssertTimesOut(model, options => options.FrameTimeoutSeconds = 0.05, "unfinished", CloseReason.FrameTimeout);

    [Theory, EveryModel]
    public void A_client_that_takes_no_output_is_reset(string model)
    {
        using var server = new ScriptServer(model, options => options.SendTimeoutSeconds = 0.1);
        Peer peer = server.Connect();
        peer.Send("stream 100000000\n");
        Assert.Equal(CloseReason.SendTimeout, server.WaitForClose());
        Assert.False(peer.WaitUntilClosed());
    }

    [Theory, EveryModel(Variants = false)]
    public void A_subscriber_that_falls_too_far_behind_is_disconnected(string model)
    {
        using var server = new ScriptServer(model, listener: new() { MaxPushBytes = 1 << 20 });
        server.Connect().Ask("subscribe");
        ConnectionHandle handle = server.Script.Handles.Single();
        byte[] push = new byte[256 * 1024];
        Wait.Until(() => !handle.TrySend(push), "a push to be refused");
        Assert.Equal(CloseReason.SlowReceiver, server.WaitForClose());
    }

    [Theory, EveryModel(Clients = 2)]
    public async Task A_drain_refuses_new_clients_and_answers_what_was_read(string model)
    {
        using var server = new ScriptServer(model);
        Peer idle = server.ConnectAndGreet(), owed = server.Connect();
        owed.Send("await slow\nnext\n");
        Wait.Until(() => server.Script.GatesAwaited == 1, "the request to be read");

        Task stopped = server.Server.StopAsync();
        Assert.False(server.Server.IsAccepting);
        Assert.Empty(idle.ReceiveToEnd());
        Wait.Until(() => Record.Exception(server.Connect) is SocketException, "the port to close");
        server.Script.Open("slow");
        Assert.Equal("slow\nnext\n"u8, owed.ReceiveToEnd());

        idle.Dispose();
        owed.Dispose();
        await stopped;
        Assert.Equal([CloseReason.Drain, CloseReason.Drain], server.Script.Closes.Select(close => close.Reason));
    }

    [Theory, EveryModel]
    public async Task A_drain_that_runs_out_of_time_resets_the_rest(string model)
    {
        using var server = new ScriptServer(model, options => options.DrainTimeoutSeconds = 0.05);
        Peer peer = server.Connect();
        peer.Ask("hello\nawait never");
        await server.Server.StopAsync();
        Assert.False(peer.WaitUntilClosed());
        Assert.Equal(CloseReason.DrainTimeout, server.WaitForClose());
    }

    private static void AssertTimesOut(string model, Action<TcpServerOptions> configure, string input, CloseReason reason)
    {
        using var server = new ScriptServer(model, configure);
        using (Peer peer = server.Connect())
        {
            peer.Send(input);
            Assert.Empty(peer.ReceiveToEnd());
        }
        Assert.Equal(reason, server.WaitForClose());
    }
}
