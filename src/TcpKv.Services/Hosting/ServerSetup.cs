using System.Diagnostics.Metrics;
using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Routing;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Services.Admin;
using TcpKv.Services.Options;

namespace TcpKv.Services.Hosting;

/// <summary>What a service adds itself to. A hosted service that it adds starts before the engine, and stops after the drain.</summary>
internal sealed class ServerSetup(ServerOptions options, IServiceCollection services)
{
    private readonly List<(string Name, Action<TcpServer, IServiceProvider> Listen)> _listeners = [];
    private readonly List<HttpPortSetup> _httpPorts = [];
    private readonly List<Action<IEndpointRouteBuilder, IServiceProvider>> _adminRoutes = [];

    public ServerOptions Options => options;

    public IServiceCollection Services => services;

    /// <summary>Serves a port on the engine. <paramref name="prepare"/> runs once, so that no connection pays for looking services up.</summary>
    public void Listen(int port, ListenerOptions listener, Func<IServiceProvider, Func<FrameHandler>> prepare) =>
        _listeners.Add((listener.Name, (server, provider) => server.Listen(port, prepare(provider), listener)));

    /// <summary>Adds routes to the admin port, if that is on. The callback also gets the server's services.</summary>
    public void MapAdmin(Action<IEndpointRouteBuilder, IServiceProvider> map) => _adminRoutes.Add(map);

    /// <summary>
    /// Serves a port with an ASP.NET Core app, in place of the engine's port of that name. It drains beside the engine.
    /// The callbacks also get the server's services.
    /// </summary>
    public void AddHttpPort(
        string name, int port, Action<WebApplicationBuilder, IServiceProvider> configure, Action<WebApplication, IServiceProvider> map)
    {
        _listeners.RemoveAll(listener => listener.Name == name);
        _httpPorts.Add(new HttpPortSetup(
            name, new IPEndPoint(IPAddress.Parse(options.Engine.Address), port), TimeSpan.FromSeconds(options.Engine.DrainTimeoutSeconds), configure, map));
    }

    /// <summary>Adds the engine and then the HTTP ports, since the first socket of a process fixes inline completions for good.</summary>
    public void AddPorts()
    {
        services.AddSingleton(CreateEngine).AddTcpServer();

        if (options.AdminPort is { } adminPort)
            _httpPorts.Add(AdminPort.Describe(services, new IPEndPoint(options.AdminAddress, adminPort), options.AdminToken, _adminRoutes));
        foreach (HttpPortSetup port in _httpPorts)
            services.AddSingleton<IHostedService>(provider => new HttpPort(port, provider));
    }

    private TcpServer CreateEngine(IServiceProvider provider)
    {
        var server = new TcpServer(options.Engine, provider.GetRequiredService<ILoggerFactory>(), provider.GetRequiredService<IMeterFactory>());
        _listeners.ForEach(listener => listener.Listen(server, provider));
        return server;
    }
}
