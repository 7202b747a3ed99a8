using System.Diagnostics.Metrics;
using Microsoft.Extensions.Configuration;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Runs a <see cref="TcpServer"/> on the Generic Host.</summary>
public static class TcpServerServiceCollectionExtensions
{
    private const string SectionName = "TcpServer";

    /// <summary>
    /// Adds a <see cref="TcpServer"/> that starts and drains with the host, and can be injected.
    /// Its options come from the configuration section <c>TcpServer</c>, and then from <paramref name="configure"/>.
    /// </summary>
    /// <returns>A builder on which to add ports.</returns>
    public static TcpServerBuilder AddTcpServer(this IServiceCollection services, Action<TcpServerOptions>? configure = null)
    {
        if (!services.Any(service => service.ServiceType == typeof(TcpServer)))
            services.AddOptions<TcpServerOptions>().Configure<IServiceProvider>(BindSection);
        if (configure is not null) services.Configure(configure);

        services.TryAddSingleton(CreateServer);
        services.AddHostedService<TcpServerService>();
        return new TcpServerBuilder(services);
    }

    // A misspelt limit would otherwise be silently left at its default.
    private static void BindSection(TcpServerOptions options, IServiceProvider provider) =>
        provider.GetService<IConfiguration>()?.GetSection(SectionName).Bind(options, binder => binder.ErrorOnUnknownConfiguration = true);

    private static TcpServer CreateServer(IServiceProvider provider) => new(
        provider.GetRequiredService<IOptions<TcpServerOptions>>().Value,
        provider.GetService<ILoggerFactory>(),
        provider.GetService<IMeterFactory>());
}
