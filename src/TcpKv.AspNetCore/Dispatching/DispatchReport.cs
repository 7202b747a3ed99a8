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
    private readonly TransportLog _log = new(loggers);
    private readonly Throttle _stuckWarnings = new(TimeProvider.System);
    private OutboundPolling? _polling;

    public static KeyValuePair<string, object?> OnLoop { get; } = new("thread", "loop");

    public static KeyValuePair<string, object?> OnPool { get; } = new("thread", "pool");

    // As the runtime reads it: the variable wins, and is hexadecimal.
    private static bool PoolSpins =>
        (Environment.GetEnvironmentVariable("DOTNET_ThreadPool_UnfairSemaphoreSpinLimit")
            ?? AppContext.GetData("System.Threading.ThreadPool.UnfairSemaphoreSpinLimit")?.ToString()) is not ("0" or "0x0");

    public Task StartAsync(CancellationToken cancellationToken)
    {
        string? whyNotPolled = outbound.Decide(given.Value);
        if (settings.WhyOff is not null) return Task.CompletedTask;

        if (whyNotPolled is null) Watch(_polling = OutboundPolling.Shared);
        string requests = settings.Dispatch switch
        {
            Dispatch.Auto => $"on up to {settings.Engine.Loops * SharedEpollLoop.ApplicationThreads} threads that poll, and then on the thread pool",
            Dispatch.Inline => "inline",
            _ => "on the thread pool",
        };
        string polling = _polling is null ? $"off, since {whyNotPolled}" : $"on, with up to {_polling.ApplicationThreads} threads";
        _log.On(settings.Engine.Model, requests, polling, PoolSpins ? "on" : "off");
        return Task.CompletedTask;
    }

    public Task StopAsync(CancellationToken cancellationToken) => Task.CompletedTask;

    public void Dispose() => _polling?.Stuck -= OnStuck;

    private void Watch(OutboundPolling polling)
    {
        polling.Stuck += OnStuck;
        new Instruments(meters).Totals<long>(
            "tcpkv.dispatch.completions",
            () => [new(polling.CompletedCalls, OnLoop), new(polling.PooledCalls, OnPool)],
            "{completion}",
            "Completions on the process's outbound sockets, by the thread that ran them.");
    }

    // The caller is the one thread that still polls, so it must not wait for a log sink.
    private void OnStuck()
    {
        if (_stuckWarnings.TryPass(out _)) ThreadPool.UnsafeQueueUserWorkItem(_ => _log.OutboundStuck(_polling!.ApplicationThreads), null);
    }
}
