using Microsoft.Extensions.Diagnostics.HealthChecks;
using TcpKv.Engine;

namespace Microsoft.Extensions.DependencyInjection;

/// <summary>Reports on the host's <see cref="TcpServer"/>.</summary>
public static class TcpServerHealthChecksBuilderExtensions
{
    /// <summary>
    /// Adds two checks. <c>tcp-live</c>, tagged <c>live</c>, fails while a handler has a shared thread stuck.
    /// <c>tcp-ready</c>, tagged <c>ready</c>, fails before the start and from the beginning of a stop.
    /// </summary>
    public static IHealthChecksBuilder AddTcpServerChecks(this IHealthChecksBuilder builder)
    {
        ArgumentNullException.ThrowIfNull(builder);
        return builder
            .Add(Describe("live", server => server.IsHealthy, "A handler blocks a thread that connections share."))
            .Add(Describe("ready", server => server.IsAccepting, "The server isn't accepting connections."));
    }

    private static HealthCheckRegistration Describe(string tag, Func<TcpServer, bool> passes, string fault) => new(
        $"tcp-{tag}",
        provider => new Check(provider.GetRequiredService<TcpServer>(), passes, fault),
        failureStatus: null,
        tags: [tag]);

    private sealed class Check(TcpServer server, Func<TcpServer, bool> passes, string fault) : IHealthCheck
    {
        public Task<HealthCheckResult> CheckHealthAsync(HealthCheckContext context, CancellationToken cancellationToken = default) =>
            Task.FromResult(passes(server) ? HealthCheckResult.Healthy() : HealthCheckResult.Unhealthy(fault));
    }
}
