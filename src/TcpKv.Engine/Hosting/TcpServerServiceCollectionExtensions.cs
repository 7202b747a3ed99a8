using System.Diagnostics.Metrics;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using TcpKv.Engine;
using TcpKv.Engine.Hosting;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Runs a <see cref="TcpServer"/> on the Generic Host.</summary>
public static class TcpServerServiceCollectionExtensions
{
    /// <summary>
    /// Adds a <see cref="TcpServer"/> that starts and drains with the host, and can be injected.
    /// Its options come from the configuration section <c>TcpServer</c>, and then from <paramref name="configure"/>.
    /// </summary>
    /// <returns>A builder on which to add ports.</returns>
    public static TcpServerBuilder AddTcpServer(this IServiceCollection services, Action<TcpServerOptions>? configure = null)
    {
        services.AddTcpServerOptions();
        if (configure is not null) services.Configure(configure);

        services.TryAddSingleton(CreateServer);
        services.AddHostedService<TcpServerService>();
        return new TcpServerBuilder(services);
    }

    /// <summary>Binds the configuration section once, however often it is called, and adds no server.</summary>
    internal static void AddTcpServerOptions(this IServiceCollection services) =>
        services.AddOptions().TryAddEnumerable(
            ServiceDescriptor.Singleton<IConfigureOptions<TcpServerOptions>, TcpServerSection>());

    private static TcpServer CreateServer(IServiceProvider provider) => new(
        TcpServerSection.Checked(provider.GetRequiredService<IOptions<TcpServerOptions>>()),
        provider.GetService<ILoggerFactory>(),
        provider.GetService<IMeterFactory>());
}
