using System.Buffers;
using System.Net;
using System.Runtime.CompilerServices;
using System.Threading.Channels;
using Microsoft.AspNetCore.Connections;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.AspNetCore.Transport;

/// <summary>One of Kestrel's endpoints, as a port of the engine.</summary>
internal sealed class TransportListener(
    TcpServer server, TransportSettings settings, EndPoint endPoint, MemoryPool<byte> memoryPool, ILoggerFactory loggers) : IConnectionListener
{
    public const string Name = "Kestrel";

    // Only a loop that inline code has blocked takes this long to let go of the socket.
    private static readonly TimeSpan CloseTimeout = TimeSpan.FromSeconds(2);

    // MaxConnections bounds it. Kestrel's accept loop logs, and so must go on on the thread pool, never on a loop.
    private readonly Channel<TransportHandler> _accepted = Channel.CreateUnbounded<TransportHandler>();

    private Listener _listener = null!;
    private volatile bool _isUnbound;

    public EndPoint EndPoint => endPoint;

    public TransportSettings Settings => settings;

    public MemoryPool<byte> MemoryPool => memoryPool;

    public TransportLog Log { get; } = new(loggers, server.Context.Telemetry);

    public SocketLog SocketLog { get; } = new(loggers, server.Context.Telemetry);

    public bool IsUnbound => _isUnbound;

    public void Listen(AdoptedSocket socket, ListenerOptions options)
    {
        _listener = new Listener(server.Context, server.Edge, ListenAddress.From(socket), () => new TransportHandler(this), options);
        server.AddListener(_listener);
    }

    /// <summary>False once Kestrel takes no more.</summary>
    public bool TryOffer(TransportHandler connection) => _accepted.Writer.TryWrite(connection);

    [AsyncMethodBuilder(typeof(PoolingAsyncValueTaskMethodBuilder<>))]
    public async ValueTask<ConnectionContext?> AcceptAsync(CancellationToken cancellationToken = default)
    {
        while (await _accepted.Reader.WaitToReadAsync(cancellationToken).ConfigureAwait(false))
        {
            if (!_accepted.Reader.TryRead(out TransportHandler? accepted)) continue;

            accepted.Context.OnAccepted();
            return accepted.Context;
        }
        return null;
    }

    public async ValueTask UnbindAsync(CancellationToken cancellationToken = default)
    {
        _isUnbound = true;
        await server.RemoveListenerAsync(_listener).WaitAsync(CloseTimeout, CancellationToken.None).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        _accepted.Writer.TryComplete();
    }

    public async ValueTask DisposeAsync()
    {
        await UnbindAsync().ConfigureAwait(false);
        while (_accepted.Reader.TryRead(out TransportHandler? unserved)) unserved.Refuse();
    }
}
