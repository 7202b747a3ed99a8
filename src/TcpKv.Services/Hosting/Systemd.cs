using System.Runtime.Versioning;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Hosting.Systemd;

namespace TcpKv.Services.Hosting;

/// <summary>Running as a unit of <c>Type=notify</c>.</summary>
internal static class Systemd
{
    // AddSystemd goes by the parent process instead, and so misses a server that a wrapper such as `dotnet run` starts.
    [SupportedOSPlatformGuard("linux")]
    private static bool AwaitsNotifications => OperatingSystem.IsLinux() && IsSet("NOTIFY_SOCKET");

    /// <summary>Whether standard output goes to the journal. A desktop's terminal inherits JOURNAL_STREAM, so that variable alone isn't enough.</summary>
    public static bool LogsToJournal => AwaitsNotifications && IsSet("JOURNAL_STREAM");

    /// <summary>Tells systemd once every port listens, and again when the drain begins.</summary>
    /// <remarks>Unlike the package's own lifetime, this leaves the signals to the host, so that Ctrl+C still drains.</remarks>
    public static void NotifyOf(IHostApplicationLifetime lifetime)
    {
        if (!AwaitsNotifications)
            return;

        var systemd = new SystemdNotifier();
        lifetime.ApplicationStarted.Register(() => systemd.Notify(ServiceState.Ready));
        lifetime.ApplicationStopping.Register(() => systemd.Notify(ServiceState.Stopping));
    }

    private static bool IsSet(string variable) => !string.IsNullOrEmpty(Environment.GetEnvironmentVariable(variable));
}
