using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.Services.CoTcp;
using TcpKv.Services.Heartbeat;
using TcpKv.Services.Ingest;
using TcpKv.Services.Kv;
using TcpKv.Services.Options;

namespace TcpKv.Services.Hosting;

/// <summary>Puts a server together, and runs it. It leaves out what belongs to the process, so that tests can run several side by side.</summary>
internal static class ServerHost
{
    public static HostApplicationBuilder CreateBuilder(ParsedOptions parsed)
    {
        // The empty builder reads no appsettings.json and no variables: the option table is the only way in.
        HostApplicationBuilder builder = Host.CreateEmptyApplicationBuilder(new() { ContentRootPath = AppContext.BaseDirectory });
        SetLevels(builder.Logging, parsed.Options.LogLevel);

        // DrainTimeoutSeconds bounds the stop. The host's own limit would cut a longer drain short.
        builder.Services.Configure<HostOptions>(host => host.ShutdownTimeout = Timeout.InfiniteTimeSpan);
        builder.Services.AddSingleton(parsed).AddSingleton(parsed.Options).AddSingleton(TimeProvider.System);

        var setup = new ServerSetup(parsed.Options, builder.Services);
        KvService.Add(setup);
        CoTcpService.Add(setup);
        IngestService.Add(setup);
        HeartbeatService.Add(setup);
        parsed.Edition.Extend?.Invoke(setup);
        setup.AddPorts();
        builder.Services.AddHostedService<StartupLog>();
        return builder;
    }

    /// <summary>Serves until it is told to stop, and disposes of the host.</summary>
    public static async Task RunAsync(IHost host)
    {
        var lifetime = host.Services.GetRequiredService<IHostApplicationLifetime>();
        try
        {
            await host.StartAsync();
            await host.WaitForShutdownAsync();
        }
        catch (OperationCanceledException) when (lifetime.ApplicationStopping.IsCancellationRequested)
        {
            // A signal came during the start. That is a stop like any other.
        }
        finally
        {
            // After a failed start nothing has announced the stop, and the host would log the background work that disposal cancels as a crash.
            lifetime.StopApplication();
            await ((IAsyncDisposable)host).DisposeAsync();
        }
    }

    private static void SetLevels(ILoggingBuilder logging, LogLevel least) => logging
        .SetMinimumLevel(least)
        .AddFilter("Microsoft", level => level >= least && level >= LogLevel.Warning)
        // The host would log a failure to start with its stack trace, before throwing it to the caller.
        .AddFilter("Microsoft.Extensions.Hosting", level => level >= least && level >= LogLevel.Critical)
        // Otherwise every failing probe of a drain is logged as an error.
        .AddFilter("Microsoft.Extensions.Diagnostics.HealthChecks", LogLevel.None);
}
