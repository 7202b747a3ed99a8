using Microsoft.AspNetCore.Hosting.Server;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.Logging.Abstractions;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Models.EventLoop;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.KestrelBaseline;

/// <summary>Kestrel and its socket transport as one more I/O model, so that it runs the same handlers, limits and time-outs.</summary>
internal sealed class KestrelModel(ServerContext server) : GuardedModel(server)
{
    private static readonly TimeSpan StopTimeout = TimeSpan.FromSeconds(1);

    private KestrelServer? _kestrel;

    public static void Use(TcpServerOptions options) => options.CustomModel = server =>
    {
        server.Options.Model = IoModel.Kestrel;
        RuntimeSockets.Configure(server.Options.InlineCompletions, threadCount: null);
        return new KestrelModel(server);
    };

    public override void Dispose()
    {
        using var timeout = new CancellationTokenSource(StopTimeout);
        _kestrel?.StopAsync(timeout.Token).GetAwaiter().GetResult();
        _kestrel?.Dispose();
        base.Dispose();
    }

    public override void Start(IReadOnlyList<Listener> listeners)
    {
        base.Start(listeners);
        // With no port of its own, Kestrel would open its default one.
        if (Listeners.Count == 0) return;

        var options = new KestrelServerOptions();
        foreach (Listener listener in Listeners)
            options.Listen(listener.EndPoint, port => port.Use(_ => new KestrelHandler(this, listener).OnConnectedAsync));

        var sockets = new SocketTransportFactory(Options.Create(TransportOptions()), NullLoggerFactory.Instance);
        _kestrel = new KestrelServer(Options.Create(options), new KestrelAdmission(sockets, Server.Admission), NullLoggerFactory.Instance);
        _kestrel.StartAsync(new NoHttp(), CancellationToken.None).GetAwaiter().GetResult();
    }

    // Kestrel takes all its ports at once, in Start.
    protected override void StartAccepting(Listener listener) { }

    private SocketTransportOptions TransportOptions() => new()
    {
        CreateBoundListenSocket = endPoint => Listeners.First(listener => listener.EndPoint.Equals(endPoint)).Socket,
        Backlog = Server.Options.Backlog,
        UnsafePreferInlineScheduling = Server.Options.InlineCompletions,
        // Not waiting saves a system call per read, and costs 4 KB per idle connection.
        WaitForDataBeforeAllocatingBuffer = !Server.Options.InlineCompletions,
    };

    /// <summary>Kestrel wants an application even when no port speaks HTTP.</summary>
    private sealed class NoHttp : IHttpApplication<object>
    {
        public object CreateContext(IFeatureCollection contextFeatures) => throw new NotSupportedException();

        public Task ProcessRequestAsync(object context) => throw new NotSupportedException();

        public void DisposeContext(object context, Exception? exception) => throw new NotSupportedException();
    }
}
