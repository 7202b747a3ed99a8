using System.Collections.Concurrent;
using System.Diagnostics;
using System.Globalization;
using System.Text;

namespace TcpKv.Engine.Tests.Models;

/// <summary>What one connection's handler does stays with that connection.</summary>
public sealed class IsolationTests
{
    [Theory, EveryModel(Clients = 2, Variants = false)]
    public void Ambient_state_stays_with_its_connection_in_every_callback(string model)
    {
        var atClose = new ConcurrentQueue<string>();
        using var server = new ScriptServer(model, options => options.Loops = 1, createHandler: () => new AmbientHandler(atClose));
        Peer setter = server.Connect();
        Peer other = server.Connect();
        AssertEveryCallbackSees(setter, "set", "user job +");
        AssertEveryCallbackSees(other, "get", "  -");
        AssertEveryCallbackSees(setter, "get", "user job +");

        setter.HalfClose();
        Wait.Until(() => !atClose.IsEmpty, "the close");
        Assert.Equal(["user job +"], atClose);
    }

    [Fact]
    public void Pushes_to_blocked_handlers_take_no_threads_from_the_runtime_or_a_bystander()
    {
        using var server = new ScriptServer(Contenders.ThreadPerConnection);
        const int Blocked = 200;
        for (int client = 0; client < Blocked; client++) server.Connect().Send($"subscribe\nblock {client}\n");
        Wait.Until(() => server.Script.GatesAwaited == Blocked, "the handlers to block");
        foreach (ConnectionHandle handle in server.Script.Handles) Assert.True(handle.TrySend("push\n"u8));

        // The runtime's pool would take longer than the peer waits to grow past them.
        Assert.Equal("rang", server.Connect().Ask("timer 10"));
        for (int client = 0; client < Blocked; client++) server.Script.Open($"{client}");
    }

    private static void AssertEveryCallbackSees(Peer peer, string request, string state)
    {
        peer.Send(request + "\n");
        Assert.Equal([state, state, state, state], Enumerable.Range(0, 4).Select(_ => peer.ReceiveLine()));
    }

    private sealed class AmbientHandler(ConcurrentQueue<string> atClose) : FramedHandler(Framing.Lines)
    {
        private static readonly AsyncLocal<string?> User = new();

        private static string State => $"{User.Value} {Activity.Current?.OperationName} {CultureInfo.CurrentCulture.NumberFormat.NegativeSign}";

        public override void OnTimer(ref Outbox outbox)
        {
            Report(ref outbox);
            outbox.Connection.Wake();
        }

        public override void OnWake(ref Outbox outbox)
        {
            Report(ref outbox);
            outbox.RequestWritable();
        }

        public override void OnWritable(ref Outbox outbox) => Report(ref outbox);

        public override void OnClose(CloseInfo info) => atClose.Enqueue(State);

        protected override void OnFrame(ReadOnlySpan<byte> payload, ref Outbox outbox)
        {
            if (payload.SequenceEqual("set"u8))
            {
                User.Value = "user";
                new Activity("job").Start();
                CultureInfo.CurrentCulture = new CultureInfo("") { NumberFormat = { NegativeSign = "+" } };
            }
            Report(ref outbox);
            outbox.SetTimer(TimeSpan.FromMilliseconds(1));
        }

        private void Report(ref Outbox outbox) => WriteFrame(Encoding.ASCII.GetBytes(State), ref outbox);
    }
}
