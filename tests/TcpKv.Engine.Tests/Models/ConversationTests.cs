namespace TcpKv.Engine.Tests.Models;

/// <summary>A drain and a handler that is in the middle of an exchange of several frames.</summary>
public sealed class ConversationTests
{
    private static readonly TimeSpan Second = TimeSpan.FromSeconds(1);

    private readonly TestClock _clock = new();

    [Theory, EveryModel(Variants = false)]
    public async Task A_conversation_finishes_and_the_next_does_not_begin(string model)
    {
        foreach (bool isAsync in new[] { false, true })
        {
            using var server = new ScriptServer(
                model, options => options.DrainTimeoutSeconds = 60, createHandler: () => isAsync ? new AsyncTalker(async () => await Task.Yield()) : new Talker());
            Peer peer = server.Connect();
            Assert.Equal("begin", peer.Ask("begin"));

            Task stopped = server.Server.StopAsync();

            Assert.Equal(["bye", "one", "two"], [peer.ReceiveLine(), peer.Ask("one"), peer.Ask("two")]);
            peer.Send("end\nbegin\n");
            Assert.Equal("end\n", peer.ReceiveToEnd().Text());
            peer.Dispose();
            await stopped;
        }
    }

    [Theory, EveryContender]
    public async Task A_conversation_that_never_ends_is_closed_when_the_time_runs_out(string model)
    {
        using var server = new ScriptServer(model, options => options.DrainTimeoutSeconds = 0.1, createHandler: () => new Talker());
        Peer peer = server.Connect();
        Assert.Equal("begin", peer.Ask("begin"));

        await server.Server.StopAsync().WaitAsync(Wait.Limit);

        peer.WaitUntilClosed();
        Wait.Until(() => server.Open == 0, "the close");
    }

    [Fact]
    public void A_handler_outside_a_conversation_is_told_once_and_closed()
    {
        var connection = new TestConnection(new Talker());
        connection.ReceiveText("begin\nend\n");

        Assert.Equal("bye\n", connection.Drain().Text());
        Assert.Equal((true, CloseReason.Drain), (connection.HasEnded, connection.CloseReason));
    }

    [Theory, InlineData("begin\n", "", ""), InlineData("sl", "ow\nbegin\n", "slow\n")]
    public void A_frame_that_was_under_way_may_still_begin_a_conversation(string beforeDrain, string afterDrain, string firstReply)
    {
        var connection = new TestConnection(new AsyncTalker(() => Task.Delay(Second, _clock)), clock: _clock);
        connection.ReceiveText(beforeDrain);
        string sent = connection.Drain().Text() + connection.ReceiveText(afterDrain) + connection.Wait(5 * Second).Text();

        Assert.Equal(firstReply + "begin\n", sent.Replace("bye\n", "", StringComparison.Ordinal));
        Assert.Null(connection.CloseReason);

        connection.ReceiveText("end\n");
        Assert.Equal("end\n", connection.Wait(Second).Text());
        Assert.True(connection.HasEnded);
    }

    [Fact]
    public void A_goodbye_that_follows_a_running_call_can_wait_for_its_answer()
    {
        var connection = new TestConnection(new AsyncTalker(() => Task.Delay(Second, _clock)) { WantsAnswer = true }, clock: _clock);
        connection.ReceiveText("slow\n");

        Assert.Empty(connection.Drain());
        Assert.Equal("slow\nbye\n", connection.Wait(5 * Second).Text());

        connection.ReceiveText("end\n");
        Assert.Equal("end\n", connection.Wait(Second).Text());
        Assert.Equal((true, CloseReason.Drain), (connection.HasEnded, connection.CloseReason));
    }

    private sealed class Talker() : FramedHandler(Framing.Lines)
    {
        public override void OnDrain(ref Outbox outbox) => WriteFrame("bye"u8, ref outbox);

        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
        {
            if (payload.SequenceEqual("begin"u8)) outbox.IsInConversation = true;
            if (payload.SequenceEqual("end"u8)) outbox.IsInConversation = false;
            WriteFrame(payload, ref outbox);
        }
    }

    private sealed class AsyncTalker(Func<Task> work) : AsyncFrameHandler(Framing.Lines)
    {
        public bool WantsAnswer { get; init; }

        protected override ValueTask OnDrainAsync(Session session)
        {
            if (WantsAnswer) session.IsInConversation = true;
            return session.WriteFrameAsync("bye"u8);
        }

        protected override async ValueTask OnFrameAsync(ReadOnlyMemory<byte> frame, Session session)
        {
            await work();
            if (frame.Span.SequenceEqual("begin"u8)) session.IsInConversation = true;
            if (frame.Span.SequenceEqual("end"u8)) session.IsInConversation = false;
            session.WriteFrame(frame.Span);
        }
    }
}
