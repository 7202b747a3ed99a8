using System.Buffers;
using System.Diagnostics.Metrics;
using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.AspNetCore.Transport;

/// <summary>Binds Kestrel's endpoints. They share one engine, which starts with the first and ends with the application.</summary>
internal sealed class TransportFactory(
    TransportSettings settings, EndpointOptions endpoints, ILoggerFactory loggers, IServiceProvider services)
    : IConnectionListenerFactory, IConnectionListenerFactorySelector, IAsyncDisposable, IDisposable
{
    private readonly Lock _gate = new();
    private readonly TransportLog _log = new(loggers);
    private TcpServer? _server;
    private MemoryPool<byte>? _memoryPool;

    public bool CanBind(EndPoint endpoint)
    {
        string? whyNot = endpoint is not (IPEndPoint or UnixDomainSocketEndPoint) ? "it isn't a TCP or Unix address"
            : settings.HasOwnListenSockets && settings.Engine.Model != IoModel.Kestrel ? "the application sets CreateBoundListenSocket"
            : null;
        if (whyNot is null) return true;

        endpoints.RequireNoLimits(endpoint, whyNot);
        if (settings.WhyOff is null) _log.LeftToKestrel(endpoint, whyNot);
        return false;
    }

    public async ValueTask<IConnectionListener> BindAsync(EndPoint endpoint, CancellationToken cancellationToken = default)
    {
        IConnectionListener listener = settings.Engine.Model == IoModel.Kestrel
            ? await BindKestrelsOwnAsync(endpoint, cancellationToken).ConfigureAwait(false)
            : BindOurs(endpoint);
        StartReport.Started(_server?.Context.Options ?? settings.Engine, isTransport: true, [(TransportListener.Name, listener.EndPoint)]);
        return listener;
    }

    public async ValueTask DisposeAsync()
    {
        if (_server is not null) await _server.DisposeAsync().ConfigureAwait(false);
        _memoryPool?.Dispose();
    }

    public void Dispose() => DisposeAsync().AsTask().GetAwaiter().GetResult();

    private ValueTask<IConnectionListener> BindKestrelsOwnAsync(EndPoint endpoint, CancellationToken cancellation)
    {
        endpoints.RequireNoLimits(endpoint, "TcpKv is off");
        return services.GetServices<IConnectionListenerFactory>().OfType<SocketTransportFactory>().Last().BindAsync(endpoint, cancellation);
    }

    private TransportListener BindOurs(EndPoint endpoint)
    {
        ListenerOptions options = endpoints.Of(endpoint);
        lock (_gate)
        {
            _server ??= StartEngine();
            _memoryPool ??= services.GetService<IMemoryPoolFactory<byte>>()?.Create() ?? MemoryPool<byte>.Shared;
            try
            {
                Socket socket = SocketTransportOptions.CreateDefaultBoundListenSocket(endpoint);
                var port = new TransportListener(_server, settings, socket.LocalEndPoint!, _memoryPool, loggers);
                port.Listen(new AdoptedSocket(socket, settings.Sockets.Backlog, settings.Sockets.NoDelay), options with { Name = ListenAddress.Describe(port.EndPoint) });
                return port;
            }
            catch (Exception error) when ((error as SocketException ?? error.InnerException) is SocketException cause)
            {
                // Kestrel tells these apart: it goes on without IPv6, but not with a port that is taken.
                if (cause.SocketErrorCode == SocketError.AddressAlreadyInUse) throw new AddressInUseException(cause.Message, cause);
                throw cause;
            }
        }
    }

    private TcpServer StartEngine()
    {
        // Kestrel has by then waited for its connections for as long as the host allows.
        settings.Engine.DrainTimeoutSeconds = 1;
        settings.Engine.IsTransport = true;
        var server = new TcpServer(settings.Engine, loggers, services.GetService<IMeterFactory>());
        server.Start();
        return server;
    }
}
