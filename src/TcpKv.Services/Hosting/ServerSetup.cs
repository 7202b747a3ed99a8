using System.Diagnostics.Metrics;
using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Routing;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Hosting;
using TcpKv.Services.Admin;
using TcpKv.Services.Options;

namespace TcpKv.Services.Hosting;

/// <summary>Collects the ports, routes and hosted services of each protocol. A hosted service that is added here starts before the engine, and stops after the drain.</summary>
internal sealed class ServerSetup(ServerOptions options, IServiceCollection services)
{
    private readonly List<ServicePort> _ports = [];
    private readonly List<HttpPortSetup> _httpPorts = [];
    private readonly List<Action<IEndpointRouteBuilder, IServiceProvider>> _adminRoutes = [];

    public ServerOptions Options => options;

    public IServiceCollection Services => services;

    public Action<TcpServerBuilder>? ConfigureEngine { get; set; }

    /// <summary>Serves a port on the engine. <paramref name="prepare"/> runs once, so that no connection pays for looking services up.</summary>
    public void Listen(ServicePortName name, ListenerOptions listener, Func<IServiceProvider, TcpServer, Func<FrameHandler>> prepare) =>
        _ports.Add(new ServicePort(options.AddressOf(name), listener with { Tls = options.Security.TlsFor(name) }, prepare));

    /// <summary>Adds routes to the admin port, if that is on. The callback also gets the server's services.</summary>
    public void MapAdmin(Action<IEndpointRouteBuilder, IServiceProvider> map) => _adminRoutes.Add(map);

    /// <summary>Takes a port away from the engine, for something else to serve. Null if it is off.</summary>
    public ServicePort? TakePort(string name)
    {
        ServicePort? port = _ports.Find(port => port.Options.Name == name);
        _ports.RemoveAll(port => port.Options.Name == name);
        return port;
    }

    public void AddHttpPort(HttpPortSetup port) => _httpPorts.Add(port);

    /// <summary>Adds the engine before the HTTP ports, because the runtime reads its setting for inline completions when the process makes its first socket.</summary>
    public void AddPorts()
    {
        TcpServerBuilder engine = services.AddSingleton(CreateEngine).AddTcpServer();
        ConfigureEngine?.Invoke(engine);
        if (options.AdminPort is { } adminPort)
            _httpPorts.Add(AdminPort.Describe(services, new IPEndPoint(options.AdminAddress, adminPort), options.Security.AdminToken, _adminRoutes));
        foreach (HttpPortSetup port in _httpPorts)
            services.AddSingleton<IHostedService>(provider => new HttpPort(port, provider));
    }

    private TcpServer CreateEngine(IServiceProvider provider)
    {
        // What an edition added through the library's own calls applies here too.
        foreach (IConfigureOptions<TcpServerOptions> addition in provider.GetServices<IConfigureOptions<TcpServerOptions>>())
            addition.Configure(options.Engine);

        var server = new TcpServer(options.Engine, provider.GetRequiredService<ILoggerFactory>(), provider.GetRequiredService<IMeterFactory>());
        _ports.ForEach(port => server.Listen(port.Address, port.Prepare(provider, server), port.Options));
        return server;
    }
}

internal sealed record ServicePort(ListenAddress Address, ListenerOptions Options, Func<IServiceProvider, TcpServer, Func<FrameHandler>> Prepare);
