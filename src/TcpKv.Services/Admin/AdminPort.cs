using System.Diagnostics.Metrics;
using System.Net;
using Microsoft.AspNetCore.Authorization;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Connections;
using Microsoft.AspNetCore.Diagnostics.HealthChecks;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Routing;
using Microsoft.AspNetCore.Server.Kestrel.Core;
using Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.DependencyInjection.Extensions;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using Microsoft.Extensions.Hosting;
using OpenTelemetry.Metrics;
using TcpKv.Engine;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.Services.Admin;

/// <summary>The admin port: health, readiness, metrics, and the routes that services add.</summary>
internal static class AdminPort
{
    public const string HealthPath = "/healthz";

    private const string ReadyPath = "/readyz";
    private const string Liveness = "loops";
    private const string PlainText = "text/plain; charset=utf-8";

    private static readonly TimeSpan ShutdownTimeout = TimeSpan.FromSeconds(1);

    public static HttpPortSetup Describe(
        IServiceCollection services,
        IPEndPoint endPoint,
        BearerToken? token,
        IEnumerable<Action<IEndpointRouteBuilder, IServiceProvider>> serviceRoutes)
    {
        services.AddHealthChecks()
            .Add(Check(Liveness, "a loop is stuck", provider => provider.GetRequiredService<TcpServer>().IsHealthy))
            .Add(Check("accepting", "the server takes no new connections", IsAccepting));

        return new HttpPortSetup("Admin", ListenAddress.From(endPoint), ShutdownTimeout, (builder, server) => Configure(builder, server, endPoint), (app, server) =>
        {
            app.Use(AdminConnectionLimit.HoldDuringRequestAsync);
            if (token is not null)
                app.Use((context, next) => IsAllowed(context, token) ? next(context) : RefuseAsync(context.Response));

            app.MapHealthChecks(HealthPath, new HealthCheckOptions { Predicate = check => check.Name == Liveness, ResponseWriter = WriteReport })
                .AllowAnonymous();
            app.MapHealthChecks(ReadyPath, new HealthCheckOptions { ResponseWriter = WriteReport }).AllowAnonymous();
            app.MapPrometheusScrapingEndpoint();
            foreach (var map in serviceRoutes)
                map(app, server);
        })
        { OutlastsDrain = true };
    }

    private static Func<IReadOnlyList<EndPoint>> Configure(WebApplicationBuilder builder, IServiceProvider server, IPEndPoint endPoint)
    {
        ListenOptions? bound = null;
        builder.WebHost.ConfigureKestrel(kestrel => kestrel.Listen(endPoint, port => bound = port));
        builder.Services.Replace(ServiceDescriptor.Singleton<IConnectionListenerFactory>(
            services => new AdminConnectionLimit(ActivatorUtilities.CreateInstance<SocketTransportFactory>(services))));
        builder.Services.AddSingleton(server.GetRequiredService<HealthCheckService>());

        // Meters are process-wide, and a process may hold several servers.
        var ownScope = server.GetRequiredService<IMeterFactory>();
        builder.Services.AddOpenTelemetry().WithMetrics(metrics => metrics
            .AddMeter("TcpKv*", "System.Runtime")
            .AddView(instrument => instrument.Meter.Scope is IMeterFactory scope && scope != ownScope ? MetricStreamConfiguration.Drop : null)
            .AddPrometheusExporter(exporter => exporter.ScrapeResponseCacheDurationMilliseconds = 0));
        return () => [bound!.EndPoint];
    }

    // Routing has run, so this goes by the route that will answer, however the path was spelt.
    private static bool IsAllowed(HttpContext context, BearerToken token) =>
        context.GetEndpoint()?.Metadata.GetMetadata<IAllowAnonymous>() is not null || token.Accepts(context.Request.Headers.Authorization);

    private static Task RefuseAsync(HttpResponse response)
    {
        response.StatusCode = StatusCodes.Status401Unauthorized;
        response.Headers.WWWAuthenticate = "Bearer";
        response.ContentType = PlainText;
        return response.WriteAsync("This needs the header Authorization: Bearer, with the token in AdminTokenFile.\n");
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
        context.Response.ContentType = PlainText;
        return context.Response.WriteAsync($"{report.Status}\n{string.Concat(causes)}");
    }

    private sealed class ConditionCheck(Func<bool> holds, string failure) : IHealthCheck
    {
        public Task<HealthCheckResult> CheckHealthAsync(HealthCheckContext context, CancellationToken cancellationToken = default) =>
            Task.FromResult(holds() ? HealthCheckResult.Healthy() : HealthCheckResult.Unhealthy(failure));
    }
}
