using System.Runtime.Versioning;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Hosting.Systemd;

namespace TcpKv.Services.Hosting;

/// <summary>Running as a unit of <c>Type=notify</c>.</summary>
internal static class Systemd
{
    // AddSystemd goes by the parent process instead, and so misses a server that a wrapper such as `dotnet run` starts.
    [SupportedOSPlatformGuard("linux")]
    private static bool AwaitsNotices => OperatingSystem.IsLinux() && IsSet("NOTIFY_SOCKET");

    /// <summary>A desktop's terminal inherits the journal's variable, so that alone isn't enough.</summary>
    public static bool KeepsTheLog => AwaitsNotices && IsSet("JOURNAL_STREAM");

    /// <summary>Tells systemd once every port listens, and again when the drain begins.</summary>
    public static void AddNotices(IServiceCollection services)
    {
        if (!AwaitsNotices)
            return;

        services.AddSingleton<ISystemdNotifier, SystemdNotifier>();
        services.AddHostedService<Notices>();
    }

    private static bool IsSet(string variable) => !string.IsNullOrEmpty(Environment.GetEnvironmentVariable(variable));

    /// <summary>Unlike the package's own lifetime, this leaves the signals to the host, so that Ctrl+C still drains.</summary>
    private sealed class Notices(ISystemdNotifier systemd, IHostApplicationLifetime lifetime) : IHostedService
    {
        public Task StartAsync(CancellationToken cancellationToken)
        {
            lifetime.ApplicationStarted.Register(() => systemd.Notify(ServiceState.Ready));
            lifetime.ApplicationStopping.Register(() => systemd.Notify(ServiceState.Stopping));
            return Task.CompletedTask;
        }

        public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;
    }
}
