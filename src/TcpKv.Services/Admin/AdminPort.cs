using System.Diagnostics.Metrics;
using System.Net;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Diagnostics.HealthChecks;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Routing;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using Microsoft.Extensions.Hosting;
using OpenTelemetry.Metrics;
using TcpKv.Engine;
using TcpKv.Services.Hosting;

namespace TcpKv.Services.Admin;

/// <summary>The admin port: health, readiness, metrics, and the routes that services add.</summary>
internal static class AdminPort
{
    public const string HealthPath = "/healthz";

    private const string Liveness = "loops";

    /// <summary>These sockets come out of the reserve that <c>MaxConnections</c> leaves below the open-file limit.</summary>
    private const int MaxConnections = 32;

    private static readonly TimeSpan ShutdownTimeout = TimeSpan.FromSeconds(1);

    public static HttpPortSetup Describe(
        IServiceCollection services, IPEndPoint endPoint, IEnumerable<Action<IEndpointRouteBuilder, IServiceProvider>> serviceRoutes)
    {
        services.AddHealthChecks()
            .Add(Check(Liveness, "a loop is stuck", provider => provider.GetRequiredService<TcpServer>().IsHealthy))
            .Add(Check("accepting", "the server takes no new connections", IsAccepting));

        return new HttpPortSetup("Admin", endPoint, ShutdownTimeout, Configure, (app, server) =>
        {
            app.MapHealthChecks(HealthPath, new HealthCheckOptions { Predicate = check => check.Name == Liveness, ResponseWriter = WriteReport });
            app.MapHealthChecks("/readyz", new HealthCheckOptions { ResponseWriter = WriteReport });
            app.MapPrometheusScrapingEndpoint();
            foreach (var map in serviceRoutes)
                map(app, server);
        })
        { OutlastsDrain = true };
    }

    private static void Configure(WebApplicationBuilder builder, IServiceProvider server)
    {
        builder.WebHost.ConfigureKestrel(kestrel => kestrel.Limits.MaxConcurrentConnections = MaxConnections);
        builder.Services.AddSingleton(server.GetRequiredService<HealthCheckService>());

        // Meters are process-wide, and a process may hold several servers.
        var ownScope = server.GetRequiredService<IMeterFactory>();
        builder.Services.AddOpenTelemetry().WithMetrics(metrics => metrics
            .AddMeter("TcpKv*", "System.Runtime")
            .AddView(instrument => instrument.Meter.Scope is IMeterFactory scope && scope != ownScope ? MetricStreamConfiguration.Drop : null)
            .AddPrometheusExporter(exporter => exporter.ScrapeResponseCacheDurationMilliseconds = 0));
    }

    private static bool IsAccepting(IServiceProvider services) => services.GetRequiredService<TcpServer>().IsAccepting
        && !services.GetRequiredService<IHostApplicationLifetime>().ApplicationStopping.IsCancellationRequested;

    private static HealthCheckRegistration Check(string name, string failure, Func<IServiceProvider, bool> holds) =>
        new(name, services => new ConditionCheck(() => holds(services), failure), HealthStatus.Unhealthy, tags: null);

    /// <summary>The status, then a line for each check that fails, so that a 503 names its cause.</summary>
    private static Task WriteReport(HttpContext context, HealthReport report)
    {
        IEnumerable<string> causes = report.Entries
            .Where(check => check.Value.Status != HealthStatus.Healthy)
            .Select(check => $"{check.Key}: {check.Value.Description}\n");
        context.Response.ContentType = "text/plain; charset=utf-8";
        return context.Response.WriteAsync($"{report.Status}\n{string.Concat(causes)}");
    }

    private sealed class ConditionCheck(Func<bool> holds, string failure) : IHealthCheck
    {
        public Task<HealthCheckResult> CheckHealthAsync(HealthCheckContext context, CancellationToken cancellationToken = default) =>
            Task.FromResult(holds() ? HealthCheckResult.Healthy() : HealthCheckResult.Unhealthy(failure));
    }
}
