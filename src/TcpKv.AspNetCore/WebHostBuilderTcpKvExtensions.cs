using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Routing;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Options;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;

namespace Microsoft.AspNetCore.Hosting;

/// <summary>Puts TcpKv's I/O models under Kestrel.</summary>
public static class WebHostBuilderTcpKvExtensions
{
    /// <summary>
    /// Makes TcpKv Kestrel's transport for TCP and Unix sockets. Its options come from the configuration section
    /// <c>TcpServer</c>, and then from <paramref name="configure"/>. With the model <see cref="IoModel.Kestrel"/>,
    /// or with <see cref="TcpServerOptions.Enabled"/> false, Kestrel's own sockets stay in place.
    /// </summary>
    public static IWebHostBuilder UseTcpKv(this IWebHostBuilder builder, Action<TcpServerOptions>? configure = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        return builder.ConfigureServices(services =>
        {
            services.AddTcpServerOptions();
            if (configure is not null) services.Configure(configure);
            services.AddMetrics();
            services.AddHostedService<DrainDelay>();
            services.AddHostedService<UnusedSettings>();
            services.TryAddSingleton<TransportSettings>();
            services.TryAddSingleton<EndpointOptions>();
            services.TryAddSingleton<DispatchReport>();
            services.TryAddSingleton<RequestProfiles>();

            // Kestrel asks the factory that was added last first, so its own must be there before ours.
            services.TryAddEnumerable(ServiceDescriptor.Singleton<IConnectionListenerFactory, SocketTransportFactory>());
            services.TryAddEnumerable(ServiceDescriptor.Singleton<IConnectionListenerFactory, TransportFactory>());
            services.TryAddEnumerable(ServiceDescriptor.Singleton<IPostConfigureOptions<SocketTransportOptions>, SocketOptionsSetup>());
            services.TryAddEnumerable(ServiceDescriptor.Singleton<IStartupFilter, RequestDispatch>());
            services.TryAddEnumerable(ServiceDescriptor.Singleton<MatcherPolicy, RouteDispatch>());

            // Kestrel takes any such factory for a sign that QUIC works here.
            if (services.Any(service => service.ServiceType == typeof(IMultiplexedConnectionListenerFactory)))
                services.TryAddEnumerable(ServiceDescriptor.Singleton<IMultiplexedConnectionListenerFactory, Http3Check>());
        });
    }
}
