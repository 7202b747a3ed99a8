using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Hosting.Server;
using Microsoft.AspNetCore.Http.Features;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Models.EventLoop;
using TcpKv.Engine.Models.Guarded;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>Kestrel and its socket transport as one more I/O model, so that it runs the same handlers, limits and time-outs.</summary>
internal sealed class KestrelModel(ServerContext server) : GuardedModel(server)
{
    private static readonly TimeSpan StopTimeout = TimeSpan.FromSeconds(1);

    private WebApplication? _services;
    private IServer? _kestrel;

    public static void Offer(TcpServerOptions options) => options.CreateKestrelModel = server =>
    {
        RuntimeSockets.Configure(server.Options.InlineCompletions, threadCount: null);
        return new KestrelModel(server);
    };

    public override void Dispose()
    {
        using var timeout = new CancellationTokenSource(StopTimeout);
        _kestrel?.StopAsync(timeout.Token).GetAwaiter().GetResult();
        (_services as IDisposable)?.Dispose();
        base.Dispose();
    }

    public override void Start(IReadOnlyList<Listener> listeners)
    {
        base.Start(listeners);

        // With no port of its own, Kestrel would open its default one.
        if (Sockets.Count == 0) return;

        // The application is never started. It only supplies the services that Kestrel's TLS needs.
        WebApplicationBuilder builder = WebApplication.CreateEmptyBuilder(new() { ContentRootPath = AppContext.BaseDirectory });
        KestrelPorts.Add(builder.WebHost.UseKestrelCore(), Server, Sockets, (port, listener) =>
            port.Use(_ => new KestrelHandler(this, listener).OnConnectedAsync));
        _services = builder.Build();
        _kestrel = _services.Services.GetRequiredService<IServer>();
        _kestrel.StartAsync(new NoHttp(), CancellationToken.None).GetAwaiter().GetResult();
    }

    // Kestrel takes all its ports at once, in Start.
    protected override void StartAccepting(ListenSocket port)
    {
    }

    /// <summary>Kestrel wants an application even when no port speaks HTTP.</summary>
    private sealed class NoHttp : IHttpApplication<object>
    {
        public object CreateContext(IFeatureCollection contextFeatures) => throw new NotSupportedException();

        public Task ProcessRequestAsync(object context) => throw new NotSupportedException();

        public void DisposeContext(object context, Exception? exception) => throw new NotSupportedException();
    }
}
