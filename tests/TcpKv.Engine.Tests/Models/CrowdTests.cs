using System.Text;

namespace TcpKv.Engine.Tests.Models;

public sealed class CrowdTests
{
    private const int Megabyte = 1 << 20;

    private static readonly byte[] Line = Encoding.ASCII.GetBytes(new string('x', Megabyte) + "\n");

    [Theory, EveryModel(Clients = 12)]
    public async Task Honest_transfers_that_want_many_times_the_budget_all_finish(string model)
    {
        using var server = new ScriptServer(model, options => options.MaxBufferMb = 2);
        await Task.WhenAll(Enumerable.Range(0, 12).Select(_ => OnOwnThread(() => EchoLine(server.Connect()))));
        Assert.Empty(server.Stage.Closes);
        Wait.Until(() => server.Server.Context.BufferedBytes == 0, "the buffers to be given back");
    }

    [Theory, EveryModel(Clients = 12)]
    public void Whatever_they_hold_stalled_clients_are_closed_when_it_is_more_than_the_budget(string model)
    {
        using var server = new ScriptServer(model, options => options.MaxBufferMb = 1, new() { MaxPushBytes = 64 * Megabyte });
        server.Server.Context.Budget.ChecksUntilReaderStalls = 10;
        Peer bystander = server.ConnectAndGreet();
        server.Connect().Ask("subscribe");
        server.Connect().Send($"fill {16 * Megabyte}\n");
        server.Connect().Send("await never\nawait done\n");
        Wait.Until(() => server.Stage.GatesAwaited == 2, "the requests to be read");
        for (int push = 0; push < 16; push++) server.Stage.Handles.Single().TrySend(Line);
        server.Stage.Gate("done").SetResult(new byte[16 * Megabyte]);
        server.Stage.Open("never");
        _ = OnOwnThread(() => Record.Exception(() => SendUnfinishedFrame(server.Connect())));
        Assert.Equal("small", bystander.Ask("small"));

        EchoLine(bystander);
        Wait.Until(() => server.Stage.Closes.Count >= 3, "the holders to be closed");
        Assert.All(server.Stage.Closes, close => Assert.Contains(close.Reason, new[] { CloseReason.BufferLimit, CloseReason.SlowReceiver }));
        server.Log.ExpectOne("MaxBufferMb");
    }

    private static void SendUnfinishedFrame(Peer peer)
    {
        for (int part = 0; part < 3; part++) peer.Send(Line.AsSpan(..^1));
        peer.Receive(1);
    }

    private static void EchoLine(Peer peer)
    {
        peer.Send(Line);
        Assert.True(Line.AsSpan().SequenceEqual(peer.Receive(Line.Length)));
    }

    private static Task OnOwnThread(Action work) =>
        Task.Factory.StartNew(work, CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default);
}
