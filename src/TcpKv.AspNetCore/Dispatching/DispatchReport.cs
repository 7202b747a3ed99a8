using System.Diagnostics.Metrics;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using Microsoft.Extensions.Options;
using TcpKv.AspNetCore.Transport;
using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Models.MultiLoop;

namespace TcpKv.AspNetCore.Dispatching;

/// <summary>Settles outbound polling as the host starts, and tells the operator what is on.</summary>
internal sealed class DispatchReport(
    TransportSettings settings, IOptions<TcpServerOptions> given, OutboundChoice outbound, ILoggerFactory loggers, IMeterFactory meters)
    : IHostedService, IDisposable
{
    // It isn't the engine's queue, since the engine starts later, and not at all if every endpoint stays on Kestrel's sockets.
    private readonly TelemetryQueue _telemetry = new();
    private Action? _onStuck;

    public static KeyValuePair<string, object?> OnLoop { get; } = new("thread", "loop");

    public static KeyValuePair<string, object?> OnPool { get; } = new("thread", "pool");

    public Task StartAsync(CancellationToken cancellationToken)
    {
        string? whyNotPolled = outbound.Decide(given.Value);
        if (settings.WhyOff is not null) return Task.CompletedTask;

        string requests = settings.Dispatch switch
        {
            Dispatch.Auto => $"on up to {settings.Engine.Loops * SharedEpollLoop.ApplicationThreads} polling threads, or on the thread pool when those are busy",
            Dispatch.Inline => "inline",
            _ => "on the thread pool",
        };
        string polling = whyNotPolled is null ? $"on, with up to {OutboundPolling.Shared.ApplicationThreads} threads" : $"off, since {whyNotPolled}";
        var log = new TransportLog(loggers, _telemetry);
        log.On(settings.Engine.Model, requests, polling, SpinLimit.IsZero ? "off" : "on");
        if (whyNotPolled is null) Watch(OutboundPolling.Shared, log);
        return Task.CompletedTask;
    }

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public void Dispose()
    {
        if (_onStuck is not null) OutboundPolling.Shared.Stuck -= _onStuck;
        _telemetry.Dispose();
    }

    private void Watch(OutboundPolling polling, TransportLog log)
    {
        // The throttle keeps the queue from filling, so there are no dropped events to report.
        var warnings = new Throttle(TimeProvider.System);
        int threads = polling.ApplicationThreads;
        _telemetry.Start(reportDropped: _ => { });
        polling.Stuck += _onStuck = () =>
        {
            if (warnings.TryPass(out _)) log.OutboundStuck(threads);
        };
        new Instruments(meters).Totals<long>(
            "tcpkv.dispatch.completions",
            () => [new(polling.CompletedCalls, OnLoop), new(polling.PooledCalls, OnPool)],
            "{completion}",
            "Completions on the process's outbound sockets, by the thread that ran them.");
    }
}
