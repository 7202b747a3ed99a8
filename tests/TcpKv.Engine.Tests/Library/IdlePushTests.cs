namespace TcpKv.Engine.Tests.Library;

public sealed class IdlePushTests
{
    private static readonly TimeSpan Second = TimeSpan.FromSeconds(1);

    [Theory, InlineData(100), InlineData(1 << 20)]
    public void A_silent_peer_is_idle_though_pushes_to_it_are_stuck(int pushBytes)
    {
        TestConnection connection = ConnectWithStuckPush(pushBytes);

        connection.Wait(4.5 * Second);
        Assert.Null(connection.CloseReason);

        connection.Wait(Second);
        Assert.Equal((CloseReason.IdleTimeout, true), (connection.CloseReason, connection.IsClosed));
    }

    [Theory, InlineData(100), InlineData(1 << 20)]
    public void A_peer_whose_request_or_reply_waits_behind_pushes_is_not_idle(int pushBytes)
    {
        TestConnection connection = ConnectWithStuckPush(pushBytes);
        connection.ReceiveText("ping\n");

        connection.Wait(20 * Second);

        Assert.Null(connection.CloseReason);
        Assert.EndsWith("ping\n", connection.AllowOutput(long.MaxValue).Text());
    }

    [Theory, EveryContender("", Baseline = false), InlineData(Contenders.Auto, ScriptServer.OverTls)]
    public void Of_two_peers_that_take_no_pushes_only_the_silent_one_is_idle(string model, string tls)
    {
        using var server = new ScriptServer(model + tls, listener: new() { MaxPushBytes = 64 << 20, KernelSendQueueBytes = 4096 }, createHandler: () =>
            new AsyncLines((frame, session) =>
            {
                session.WriteFrame(frame.Span);
                if (!frame.Span.SequenceEqual("subscribe"u8)) return default;

                session.IdleTimeout = 0.5 * Second;
                session.Connection.TrySend([.. new byte[8 << 20], (byte)'\n']);
                return default;
            }));
        Peer talking = server.Connect(), silent = server.Connect();
        Assert.Equal("subscribe", talking.Ask("subscribe"));
        talking.Send("ping\n");
        Assert.Equal("subscribe", silent.Ask("subscribe"));

        Wait.Until(() => server.Open < 2, "the silent peer to be closed");

        Assert.Equal("\nping\n"u8, talking.Receive((8 << 20) + 6).AsSpan(8 << 20));
    }

    private static TestConnection ConnectWithStuckPush(int pushBytes)
    {
        var everyone = new ConnectionGroup();
        var connection = new TestConnection(
            new AsyncLines((frame, session) => session.WriteFrameAsync(frame.Span)), new() { IdleTimeoutSeconds = 5, Group = everyone });
        connection.AllowOutput(0);
        everyone.Broadcast(new byte[pushBytes]);
        connection.TakeOutput();
        return connection;
    }
}
