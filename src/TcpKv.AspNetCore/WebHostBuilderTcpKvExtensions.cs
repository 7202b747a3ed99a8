using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Options;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;

namespace Microsoft.AspNetCore.Hosting;

/// <summary>Puts TcpKv's I/O models under Kestrel.</summary>
public static class WebHostBuilderTcpKvExtensions
{
    /// <summary>
    /// Makes TcpKv Kestrel's transport for TCP and Unix sockets. Its options come from the configuration section
    /// <c>TcpServer</c>, and then from <paramref name="configure"/>. With the model <see cref="IoModel.Kestrel"/>,
    /// or with <see cref="TcpServerOptions.Enabled"/> false, Kestrel's own sockets stay in place.
    /// Otherwise the process's outbound sockets are polled too, from this call on: see <see cref="TcpServerOptions.PollOutbound"/>.
    /// </summary>
    public static IWebHostBuilder UseTcpKv(this IWebHostBuilder builder, Action<TcpServerOptions>? configure = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        return builder.ConfigureServices((context, services) => AddTransport(context.Configuration, services, configure));
    }

    /// <summary>The startup hook calls this too, so that an app gets from it just what <see cref="UseTcpKv"/> gives.</summary>
    internal static void AddTransport(IConfiguration configuration, IServiceCollection services, Action<TcpServerOptions>? configure = null)
    {
        DecideOutboundEarly(configuration, services, configure);
        services.AddTcpServerOptions();
        if (configure is not null) services.Configure(configure);
        services.AddMetrics();
        services.AddHostedService<DrainDelay>();
        services.AddHostedService<DispatchReport>();
        services.AddHostedService<UnusedSettings>();
        services.TryAddSingleton<TransportSettings>();
        services.TryAddSingleton<EndpointOptions>();

        // Kestrel asks the factory that was added last first, so its own must be there before ours.
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IConnectionListenerFactory, SocketTransportFactory>());
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IConnectionListenerFactory, TransportFactory>());
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IPostConfigureOptions<SocketTransportOptions>, SocketOptionsSetup>());
        services.TryAddEnumerable(ServiceDescriptor.Singleton<IStartupFilter, RequestCounter>());

        // Kestrel takes any such factory for a sign that QUIC works here.
        if (services.Any(service => service.ServiceType == typeof(IMultiplexedConnectionListenerFactory)))
            services.TryAddEnumerable(ServiceDescriptor.Singleton<IMultiplexedConnectionListenerFactory, Http3Check>());
    }

    private static void DecideOutboundEarly(IConfiguration configuration, IServiceCollection services, Action<TcpServerOptions>? configure)
    {
        var outbound = services.FirstOrDefault(service => service.ServiceType == typeof(OutboundChoice))?.ImplementationInstance as OutboundChoice;
        if (outbound is null) services.AddSingleton(outbound = new OutboundChoice());
        try
        {
            TcpServerOptions options = TcpServerSection.Read(configuration);
            configure?.Invoke(options);
            outbound.Decide(options);
        }
        catch (Exception)
        {
            // The settings aren't complete yet, or are wrong. The start reads them again, and reports what is still wrong then.
        }
    }
}
