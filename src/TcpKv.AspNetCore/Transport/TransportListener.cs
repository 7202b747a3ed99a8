using System.Buffers;
using System.Net;
using System.Runtime.CompilerServices;
using System.Threading.Channels;
using Microsoft.AspNetCore.Connections;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Places;

namespace TcpKv.AspNetCore.Transport;

/// <summary>One of Kestrel's endpoints, as a port of the engine.</summary>
internal sealed class TransportListener : IConnectionListener
{
    public const string Name = "Kestrel";

    // Kestrel and the application have time-outs of their own.
    private static readonly ListenerOptions Options = new()
    {
        Name = Name,
        IdleTimeoutSeconds = 0,
        FrameTimeoutSeconds = 0,
        SendTimeoutSeconds = 0,
        FinishTimeoutSeconds = 0,
    };

    // MaxConnections bounds it. Kestrel's accept loop only hands a connection to the thread pool, so it may run on ours.
    private readonly Channel<ConnectionContext> _accepted =
        Channel.CreateUnbounded<ConnectionContext>(new UnboundedChannelOptions { AllowSynchronousContinuations = true });

    private readonly TcpServer _server;
    private readonly Listener _listener;
    private volatile bool _isUnbound;

    public TransportListener(TcpServer server, EndPoint endPoint, TransportSettings settings, MemoryPool<byte> memoryPool, TransportLog log)
    {
        _server = server;
        Settings = settings;
        MemoryPool = memoryPool;
        Log = log;
        _listener = new Listener(server.Context, Place.From(endPoint), () => new TransportHandler(this), Options);
        server.AddListener(_listener);
    }

    public EndPoint EndPoint => _listener.Sockets[0].EndPoint;

    public TransportSettings Settings { get; }

    public MemoryPool<byte> MemoryPool { get; }

    public TransportLog Log { get; }

    public bool IsUnbound => _isUnbound;

    /// <summary>False once Kestrel takes no more.</summary>
    public bool TryOffer(ConnectionContext connection) => _accepted.Writer.TryWrite(connection);

    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder<>))]
    public async ValueTask<ConnectionContext?> AcceptAsync(CancellationToken cancellationToken = default)
    {
        while (await _accepted.Reader.WaitToReadAsync(cancellationToken).ConfigureAwait(false))
        {
            if (_accepted.Reader.TryRead(out ConnectionContext? connection)) return connection;
        }
        return null;
    }

    public ValueTask UnbindAsync(CancellationToken cancellationToken = default)
    {
        _isUnbound = true;
        _server.RemoveListener(_listener);
        _accepted.Writer.TryComplete();
        return default;
    }

    public async ValueTask DisposeAsync()
    {
        await UnbindAsync().ConfigureAwait(false);
        while (_accepted.Reader.TryRead(out ConnectionContext? unserved)) unserved.Abort();
    }
}
