using System.Text;
using TcpKv.Engine.Core;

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
        Assert.Empty(server.Script.Closes);
        Wait.Until(() => server.Server.Context.BufferedBytes == 0, "the buffers to be given back");
    }

    [Theory, EveryModel(Clients = 5, Variants = false)]
    public void Whatever_they_hold_stalled_clients_are_closed_when_it_is_more_than_the_budget(string model)
    {
        using var server = new ScriptServer(model, options => options.MaxBufferMb = 1);
        Peer bystander = server.ConnectAndGreet(), sender = server.ConnectAndGreet(), reader = server.ConnectAndGreet();
        server.Connect().Ask("subscribe");
        server.Connect().Send("await never\nawait done\n");
        Wait.Until(() => server.Script.GatesAwaited == 2, "the requests to be read");

        Assert.True(server.Script.Handles.Single().TrySend(new byte[16 * Megabyte]));
        reader.Send($"fill {16 * Megabyte}\n");
        server.Script.Gate("done").SetResult(new byte[16 * Megabyte]);
        server.Script.Open("never");
        _ = OnOwnThread(() => Record.Exception(() => SendUnfinishedFrame(sender)));
        Assert.Equal("small", bystander.Ask("small"));

        // The stalls are shortened only while the bystander is quiet, since on a busy host it might seem to stall too.
        BufferBudget budget = server.Server.Context.Budget;
        (int, int) usual = (budget.ChecksUntilSenderStalls, budget.ChecksUntilReaderStalls);
        (budget.ChecksUntilSenderStalls, budget.ChecksUntilReaderStalls) = (1, 1);
        Wait.Until(() => server.Script.Closes.Count == 4, "the four holders to be closed");
        (budget.ChecksUntilSenderStalls, budget.ChecksUntilReaderStalls) = usual;

        EchoLine(bystander);
        Assert.All(server.Script.Closes, close => Assert.Equal(CloseReason.BufferLimit, close.Reason));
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
