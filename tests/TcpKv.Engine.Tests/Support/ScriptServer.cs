using System.Collections.Concurrent;
using TcpKv.AspNetCore.KestrelAsModel;
using TcpKv.Engine.Core;
using TcpKv.Engine.Models.IoUring;

namespace TcpKv.Engine.Tests.Support;

/// <summary>A <see cref="ScriptHandler"/> on real sockets, with no host. It closes the peers that it made.</summary>
internal sealed class ScriptServer : IDisposable
{
    /// <summary>io_uring with queues so small that buffers run out and completions overflow all the time.</summary>
    public const string TinyRing = "TinyRing";

    /// <summary>io_uring as it runs on a kernel that can't limit a multishot receive.</summary>
    public const string OlderRing = "OlderRing";

    /// <summary>Added to a model's name, it makes the port and the peers speak TLS.</summary>
    public const string OverTls = "+Tls";

    private static readonly Lazy<TlsCertificate> Certificate = new(() => new(TestAuthority.Shared.Localhost));

    private readonly ConcurrentQueue<Peer> _peers = new();
    private readonly bool _speaksTls;

    public ScriptServer(string contender, Action<TcpServerOptions>? configure = null, ListenerOptions? listener = null, Func<FrameHandler>? createHandler = null)
    {
        _speaksTls = contender.EndsWith(OverTls, StringComparison.Ordinal);
        if (_speaksTls) listener = (listener ?? new()) with { Tls = new() { Certificate = Certificate.Value } };
        TcpServerOptions options = OptionsFor(contender.Replace(OverTls, "", StringComparison.Ordinal));
        configure?.Invoke(options);

        Server = new TcpServer(options, Log);
        Listener = Server.Listen(0, createHandler ?? (() => new ScriptHandler(Script)), listener);
        Server.Start();
    }

    public TcpServer Server { get; }

    public Listener Listener { get; }

    public ScriptState Script { get; } = new();

    public RecordingLog Log { get; } = new();

    public Counters Gauges => Server.Context.Workers.Sum();

    public Traffic Counters => Server.Context.Workers.SumTraffic().Total;

    public int Open => Server.Context.Admission.Open;

    public static TcpServerOptions OptionsFor(string contender)
    {
        var options = new TcpServerOptions { Loops = 2, Model = contender is TinyRing or OlderRing ? IoModel.IoUring : Enum.Parse<IoModel>(contender) };
        if (contender == TinyRing) options.RingSizes = new RingSizes(2, 2, 2, 2048);
        if (contender == OlderRing) options.RingSizes = RingSizes.Default with { MultishotBytes = 0 };
        KestrelModel.Offer(options);
        return options;
    }

    public Peer Connect()
    {
        var peer = new Peer(Listener.EndPoint);
        _peers.Enqueue(peer);
        return _speaksTls ? peer.StartTls(TestAuthority.Shared.ClientOptions()) : peer;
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
        Wait.Until(() => Script.Closes.TryDequeue(out close), "a connection to close");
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
