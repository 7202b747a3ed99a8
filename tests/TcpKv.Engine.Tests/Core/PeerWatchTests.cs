using System.Text;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Tests.Core;

/// <summary>Telling a peer that has gone from one that is slow, and from a server that was slow itself.</summary>
public sealed class PeerWatchTests
{
    [Theory, InlineData(true), InlineData(false)]
    public void A_reply_that_stays_unacknowledged_closes_only_a_peer_that_has_vanished(bool hasVanished)
    {
        var server = new SimulatedServer(new());
        SimulatedConnection client = server.Connect(new ScriptHandler(new ScriptState()));
        client.Arrive("hello\n"u8);
        client.Delivery = new Delivery(IsOutstanding: true, HasPeerVanished: false, AcknowledgedBytes: 0, TimeSpan.Zero);
        server.Wait(Delivery.DeadPeerTimeout);
        Assert.False(client.IsClosed);

        client.Delivery = client.Delivery.Value with { HasPeerVanished = hasVanished };
        server.Wait(TimeSpan.FromSeconds(11));
        Assert.Equal(hasVanished, client.IsClosed);
    }

    [Fact]
    public void A_reset_is_seen_within_about_a_second_while_input_is_paused()
    {
        var server = new SimulatedServer(new());
        SimulatedConnection client = server.Connect(new ScriptHandler(new ScriptState()));
        client.Arrive("timer 600000\n"u8);
        server.Wait(TimeSpan.FromSeconds(30));
        client.PeerState = PeerState.Reset;
        server.Wait(TimeSpan.FromSeconds(1));
        Assert.Equal((true, CloseReason.ConnectionLost), (client.IsClosed, client.Reason));
    }

    [Fact]
    public void Each_reply_starts_the_finish_time_out_afresh()
    {
        var server = new SimulatedServer(new() { FinishTimeoutSeconds = 5 });
        var script = new ScriptState();
        SimulatedConnection client = server.Connect(new ScriptHandler(script));
        client.Arrive("await first\nawait never\n"u8);
        client.ArriveAtEnd();
        server.Wait(TimeSpan.FromSeconds(4));
        Wait.For(() => Task.Run(() => script.Open("first")));
        server.Wait(TimeSpan.FromSeconds(4));
        Assert.False(client.IsClosed);

        server.Wait(TimeSpan.FromSeconds(2));
        Assert.Equal((true, CloseReason.FinishTimeout), (client.WasReset, client.Reason));
    }

    [Theory, InlineData(""), InlineData("unfinished ")]
    public void A_pause_of_the_server_postpones_the_time_out_but_silence_after_it_does_not(string start)
    {
        var server = new SimulatedServer(new() { IdleTimeoutSeconds = 2, FrameTimeoutSeconds = 2 });
        SimulatedConnection punctual = server.Connect(new ScriptHandler(new ScriptState()));
        SimulatedConnection silent = server.Connect(new ScriptHandler(new ScriptState()));
        punctual.Arrive(Encoding.ASCII.GetBytes(start));
        server.Skip(TimeSpan.FromSeconds(10));

        // The timers come first, as they may on any model.
        server.Run();
        server.Wait(TimeSpan.FromSeconds(1));
        punctual.Arrive("line\n"u8);
        Assert.EndsWith("line\n", Encoding.ASCII.GetString(punctual.Sent.WrittenSpan));

        server.Wait(TimeSpan.FromSeconds(1.5));
        Assert.Equal((ConnectionState.Open, CloseReason.IdleTimeout), (punctual.State, silent.Reason));
    }

    [Fact]
    public void Input_that_the_server_has_yet_to_read_is_not_idleness()
    {
        var server = new SimulatedServer(new() { IdleTimeoutSeconds = 2 });
        SimulatedConnection client = server.Connect(new ScriptHandler(new ScriptState()));
        client.IsInputQueued = true;
        server.Wait(TimeSpan.FromSeconds(10));
        Assert.Equal(ConnectionState.Open, client.State);
    }
}
