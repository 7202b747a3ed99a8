using System.Collections.Concurrent;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Models.IoUring;
using TcpKv.Engine.Models.Loops;
using TcpKv.KestrelBaseline;

namespace TcpKv.Engine.Tests.Support;

/// <summary>A <see cref="ScriptHandler"/> on real sockets, with no host. It closes the peers that it made.</summary>
internal sealed class ScriptServer : IDisposable
{
    /// <summary>io_uring with queues so small that buffers run out and completions overflow all the time.</summary>
    public const string TinyRing = "TinyRing";

    /// <summary>io_uring as it runs on a kernel that can't limit a multishot receive.</summary>
    public const string OlderRing = "OlderRing";

    private readonly ConcurrentQueue<Peer> _peers = new();

    public ScriptServer(string contender, Action<TcpServerOptions>? configure = null, ListenerOptions? listener = null, Func<FrameHandler>? createHandler = null)
    {
        var options = new TcpServerOptions { Loops = 2 };
        if (contender == Contenders.Kestrel) KestrelModel.Use(options);
        else if (contender == TinyRing) options.CustomModel = server => new LoopModel(server, model => new RingLoop(model, new RingSizes(2, 2, 2, 2048)));
        else if (contender == OlderRing) options.CustomModel = server => new LoopModel(server, model => new RingLoop(model, RingSizes.Default with { MultishotBytes = 0 }));
        else options.Model = Enum.Parse<IoModel>(contender);
        configure?.Invoke(options);

        Server = new TcpServer(options, Log);
        Listener = Server.Listen(0, createHandler ?? (() => new ScriptHandler(Stage)), listener);
        Server.Start();
    }

    public TcpServer Server { get; }

    public Listener Listener { get; }

    public Stage Stage { get; } = new();

    public RecordingLog Log { get; } = new();

    public Counters Counters => Server.Context.Workers.Sum();

    public int Open => Server.Context.Admission.Open;

    public Peer Connect()
    {
        var peer = new Peer(Listener.EndPoint);
        _peers.Enqueue(peer);
        return peer;
    }

    /// <summary>A peer that the server is known to be serving.</summary>
    public Peer ConnectAndGreet()
    {
        Peer peer = Connect();
        Assert.Equal("hello", peer.Ask("hello"));
        return peer;
    }

    public CloseReason WaitForClose()
    {
        (CloseReason Reason, string?) close = default;
        Wait.Until(() => Stage.Closes.TryDequeue(out close), "a connection to close");
        return close.Reason;
    }

    public void Dispose()
    {
        while (_peers.TryDequeue(out Peer? peer)) peer.Dispose();
        Server.Dispose();
    }
}

internal static class PeerExtensions
{
    public static string Ask(this Peer peer, string line)
    {
        peer.Send(line + "\n");
        return peer.ReceiveLine();
    }
}
