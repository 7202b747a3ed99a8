namespace TcpKv.Engine.Tests.Models;

/// <summary>Clients that leave while no read is there to tell of it.</summary>
public sealed class DepartureTests
{
    [Theory, EveryModel(Clients = 2, Variants = false)]
    public void A_reset_frees_the_slot_while_input_is_paused_or_after_a_half_close(string model)
    {
        using var server = new ScriptServer(model);
        Peer paused = server.Connect();
        Peer finished = server.Connect();
        paused.Ask("hello\ntimer 600000");
        finished.Ask("hello\nawait never");
        finished.HalfClose();

        paused.Reset();
        finished.Reset();
        Assert.Equal([CloseReason.ConnectionLost, CloseReason.ConnectionLost], [server.WaitForClose(), server.WaitForClose()]);
    }

    [Theory, EveryModel(Clients = 2, Variants = false)]
    public void The_finish_time_out_ends_the_wait_for_a_reply_that_never_comes(string model)
    {
        using var server = new ScriptServer(model, options => options.FinishTimeoutSeconds = 0.05);
        foreach (string request in new[] { "await never", "timer 600000" })
        {
            Peer peer = server.Connect();
            peer.Ask("hello\n" + request);
            peer.HalfClose();
        }
        Assert.Equal([CloseReason.FinishTimeout, CloseReason.FinishTimeout], [server.WaitForClose(), server.WaitForClose()]);
    }

    [Theory, EveryModel]
    public async Task Every_push_that_was_accepted_before_a_close_arrives_whole_and_in_order(string model)
    {
        using var server = new ScriptServer(model);
        for (int round = 0; round < 10; round++)
        {
            using Peer peer = server.Connect();
            peer.Ask("subscribe");
            Assert.True(server.Script.Handles.TryDequeue(out ConnectionHandle? handle));
            Task<int>[] pushers = [.. Enumerable.Range(0, 3).Select(pusher => Task.Run(() => PushUntilRefused(handle, (byte)pusher)))];
            byte[] first = peer.Receive(2);
            if (round % 2 == 0) handle.Close();
            else peer.HalfClose();

            byte[] pushes = [.. first, .. peer.ReceiveToEnd()];
            int[] arrived = new int[pushers.Length];
            for (int at = 0; at < pushes.Length; at += 2) Assert.True(pushes[at + 1] == (byte)arrived[pushes[at]]++, "A push is missing or out of order.");
            Assert.Equal(await Task.WhenAll(pushers), arrived);
        }
        Wait.Until(() => server.Open == 0 && server.Server.Context.BufferedBytes == 0, "everything to be given back");
    }

    // The bound keeps a stalled reader from being taken for a slow one.
    private static int PushUntilRefused(ConnectionHandle handle, byte pusher)
    {
        int count = 0;
        while (count < 100_000 && handle.TrySend([pusher, (byte)count]))
        {
            // With few cores, the close would otherwise have to wait until the pushers had finished.
            if (++count % 256 == 0) Thread.Yield();
        }
        return count;
    }
}
