namespace TcpKv.Engine.Tests.Library;

public sealed class PushOrderTests
{
    [Fact]
    public void A_calls_own_pushes_and_writes_keep_their_order()
    {
        var connection = new TestConnection(new Lines((string _, ref Outbox outbox) =>
        {
            outbox.Connection.TrySend("1"u8);
            outbox.Write("2"u8);
            outbox.Connection.TrySend("3"u8);
            outbox.WriteWhenReady(Task.FromResult("4"u8.ToArray()));
            outbox.Connection.TrySend("5"u8);
            outbox.HoldsPushes = true;
            outbox.Write("6"u8);
            outbox.HoldsPushes = false;
        }));

        Assert.Equal("123456123456", connection.ReceiveText("a\nb\n"));
    }

    [Fact]
    public void A_reply_in_parts_stays_whole_while_pushes_are_held()
    {
        ConnectionHandle? handle = null;
        var connection = new TestConnection(new Lines((string line, ref Outbox outbox) =>
        {
            handle = outbox.Connection;
            outbox.HoldsPushes = line == "begin";
            outbox.Write(line == "begin" ? "<"u8 : ">"u8);
        }));

        string start = connection.ReceiveText("begin\n");
        handle!.TrySend("push"u8);

        Assert.Equal("<>push", start + connection.TakeOutput().Text() + connection.ReceiveText("end\n"));
    }

    [Theory, InlineData(false, "reply push "), InlineData(true, "push reply ")]
    public void A_push_passes_a_pending_reply_only_where_that_is_allowed(bool overtakes, string expected)
    {
        var reply = new TaskCompletionSource<byte[]>();
        var everyone = new ConnectionGroup();
        var connection = new TestConnection(
            new Lines((string _, ref Outbox outbox) => outbox.WriteWhenReady(reply.Task)),
            new() { PushesOvertakePendingReplies = overtakes, Group = everyone });
        connection.ReceiveText("ask\n");

        everyone.Broadcast("push "u8);
        string early = connection.TakeOutput().Text();
        reply.SetResult("reply "u8.ToArray());

        string all = early;
        Wait.Until(() => (all += connection.TakeOutput().Text()).Length == expected.Length, "the reply");
        Assert.Equal(expected, all);
    }
}
