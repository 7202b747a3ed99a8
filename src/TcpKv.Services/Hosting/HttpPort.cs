using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Services.Hosting;

/// <summary>An ASP.NET Core app on one port, started and stopped with the server.</summary>
/// <remarks>
/// Each port has a Kestrel of its own, so that settings meant for one (inline scheduling) don't reach another, and a
/// server with no HTTP port loads none of ASP.NET.
/// </remarks>
internal sealed partial class HttpPort(HttpPortSetup setup, IServiceProvider services) : IHostedLifecycleService, IAsyncDisposable
{
    private readonly ILogger _logger = services.GetRequiredService<ILogger<HttpPort>>();
    private WebApplication? _app;
    private Task? _stopping;

    public async Task StartAsync(CancellationToken cancellationToken)
    {
        WebApplicationBuilder builder = CreateBuilder();
        Func<IReadOnlyList<EndPoint>> readEndPoints = setup.Configure(builder, services);
        _app = builder.Build();
        setup.Map(_app, services);
        try
        {
            await _app.StartAsync(cancellationToken);
        }
        catch (Exception error) when (error is IOException or SocketException)
        {
            throw new TcpServerStartException($"{setup.Name} can't listen on {setup.Address}: {error.GetBaseException().Message}", error);
        }

        IReadOnlyList<EndPoint> endPoints = readEndPoints();
        foreach (string endPoint in endPoints.Select(ListenAddress.Describe))
            LogListening(setup.Name, endPoint);
        StartReport.Started(
            services.GetRequiredService<TcpServer>().Context.Options, isTransport: false, endPoints.Select(endPoint => (setup.Name, endPoint)));
    }

    public async Task StoppingAsync(CancellationToken cancellationToken)
    {
        await services.GetRequiredService<TcpServer>().DelayDrainAsync(cancellationToken);

        // Not awaited here, so that this port and the engine drain side by side.
        if (!setup.OutlastsDrain)
            _stopping ??= _app?.StopAsync(cancellationToken);
    }

    public Task StoppedAsync(CancellationToken cancellationToken) => _stopping ??= _app?.StopAsync(cancellationToken) ?? Task.CompletedTask;

    public Task StartingAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StartedAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public ValueTask DisposeAsync() => _app?.DisposeAsync() ?? ValueTask.CompletedTask;

    private WebApplicationBuilder CreateBuilder()
    {
        WebApplicationBuilder builder = WebApplication.CreateEmptyBuilder(new() { ContentRootPath = AppContext.BaseDirectory });
        builder.WebHost.UseKestrelCore();
        builder.Services.AddRoutingCore();
        builder.Services.AddSingleton(services.GetRequiredService<ILoggerFactory>());
        builder.Services.AddSingleton<IHostLifetime, OwnedLifetime>();
        builder.Services.Configure<HostOptions>(host => host.ShutdownTimeout = setup.ShutdownTimeout);
        return builder;
    }

    [LoggerMessage(LogLevel.Information, "{Name} listening on {EndPoint}")]
    private partial void LogListening(string name, string endPoint);
}

/// <summary>Describes an <see cref="HttpPort"/>. The callbacks get the server's services, which the app doesn't share.</summary>
/// <remarks><c>Configure</c> adds the port to Kestrel, and returns a function that gives the port's addresses once Kestrel has bound it.</remarks>
internal sealed record HttpPortSetup(
    string Name,
    ListenAddress Address,
    TimeSpan ShutdownTimeout,
    Func<WebApplicationBuilder, IServiceProvider, Func<IReadOnlyList<EndPoint>>> Configure,
    Action<WebApplication, IServiceProvider> Map)
{
    /// <summary>Keeps the port open until everything else has stopped.</summary>
    public bool OutlastsDrain { get; init; }
}
