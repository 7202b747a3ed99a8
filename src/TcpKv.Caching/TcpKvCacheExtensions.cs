using Microsoft.Extensions.Caching.Distributed;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using TcpKv.Caching;
using TcpKv.Client;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Makes TcpKv servers an application's <see cref="IDistributedCache"/>.</summary>
public static class TcpKvCacheExtensions
{
    /// <summary>Adds the cache, in place of any added before. It connects when first used.</summary>
    /// <param name="services">The application's services.</param>
    /// <param name="servers">Each server's <c>CoTcpPort</c> as <c>host:port</c> or <c>unix:PATH</c>, with commas between. They share the keys.</param>
    /// <param name="options">Time-outs and TLS, or null for the defaults.</param>
    /// <param name="keyPrefix">Keeps this application's keys apart from another's on the same servers.</param>
    /// <exception cref="FormatException">An entry of <paramref name="servers"/> is not an address.</exception>
    public static IServiceCollection AddTcpKvCache(
        this IServiceCollection services, string servers, KeyValueClientOptions? options = null, string keyPrefix = "")
    {
        ArgumentNullException.ThrowIfNull(keyPrefix);
        IReadOnlyList<ServerAddress> addresses = ServerAddress.ParseList(servers);
        services.AddSingleton(provider =>
            new TcpKvCache(new CoTcpClient(addresses, options), keyPrefix, provider.GetService<TimeProvider>() ?? TimeProvider.System));
        services.RemoveAll<IDistributedCache>().AddSingleton<IDistributedCache>(provider => provider.GetRequiredService<TcpKvCache>());
        return services.AddSingleton<IBufferDistributedCache>(provider => provider.GetRequiredService<TcpKvCache>());
    }

    /// <summary>Adds the check <c>tcpkv-cache</c>, which makes a round trip to each of the cache's servers.</summary>
    /// <param name="builder">The application's checks.</param>
    /// <param name="failureStatus">
    /// What a server that doesn't answer makes the application. The default is degraded: every instance shares the
    /// servers, so a load balancer would take all of them out at once.
    /// </param>
    /// <param name="tags">The check's tags.</param>
    public static IHealthChecksBuilder AddTcpKvCacheCheck(
        this IHealthChecksBuilder builder, HealthStatus? failureStatus = null, IEnumerable<string>? tags = null)
    {
        ArgumentNullException.ThrowIfNull(builder);
        return builder.Add(new HealthCheckRegistration(
            "tcpkv-cache",
            provider => new CacheHealthCheck(provider.GetRequiredService<TcpKvCache>().Client),
            failureStatus ?? HealthStatus.Degraded,
            tags));
    }
}
