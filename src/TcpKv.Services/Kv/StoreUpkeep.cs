using System.Diagnostics.Metrics;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Kv;

/// <summary>
/// The store's work that no request asks for: it reclaims expired keys, gives idle memory back, and warns of refused
/// writes. It yields after each small step, since some models serve from the same thread pool.
/// </summary>
internal sealed partial class StoreUpkeep(KeyValueStore store, TimeProvider time, IMeterFactory meters, ILogger<StoreUpkeep> logger)
    : BackgroundService
{
    private static readonly TimeSpan Pause = TimeSpan.FromSeconds(1);
    private static readonly TimeSpan Period = TimeSpan.FromSeconds(15);
    private static readonly TimeSpan WarningInterval = TimeSpan.FromMinutes(1);

    private long _periodStartedAt = time.GetTimestamp();
    private long? _warnedAt;
    private long _reportedRefusals;

    public override Task StartAsync(CancellationToken cancellationToken)
    {
        StoreMetrics.Publish(store, meters);
        return base.StartAsync(cancellationToken);
    }

    protected override async Task ExecuteAsync(CancellationToken stoppingToken)
    {
        while (true)
        {
            await Task.Delay(Pause, time, stoppingToken);
            WarnOfRefusals();
            await ReclaimExpiredAsync(stoppingToken);
            if (time.GetElapsedTime(_periodStartedAt) >= Period)
                await EndPeriodAsync(stoppingToken);
        }
    }

    private async Task ReclaimExpiredAsync(CancellationToken stoppingToken)
    {
        for (ulong? position = store.ReclaimExpired(0); position is { } from; position = store.ReclaimExpired(from))
        {
            await Task.Yield();
            stoppingToken.ThrowIfCancellationRequested();
        }
    }

    private async Task EndPeriodAsync(CancellationToken stoppingToken)
    {
        _periodStartedAt = time.GetTimestamp();
        store.EndPeriod();
        while (store.ReleaseIdlePages())
        {
            await Task.Yield();
            stoppingToken.ThrowIfCancellationRequested();
        }
    }

    private void WarnOfRefusals()
    {
        long refusals = store.Counters.Total(StoreEvent.Refused);
        if (refusals == _reportedRefusals || (_warnedAt is { } last && time.GetElapsedTime(last) < WarningInterval))
            return;

        if (store.Evicts)
            LogTooLarge(logger, refusals - _reportedRefusals, store.MaxBytes >> 20);
        else
            LogFull(logger, refusals - _reportedRefusals, store.MaxBytes >> 20);

        _reportedRefusals = refusals;
        _warnedAt = time.GetTimestamp();
    }

    [LoggerMessage(
        LogLevel.Warning,
        "The store is full. Writes refused: {Count}. Raise MaxMemoryMb ({MaxMemoryMb}), give keys an expiry, or set Eviction to Lru")]
    private static partial void LogFull(ILogger logger, long count, long maxMemoryMb);

    [LoggerMessage(
        LogLevel.Warning,
        "The store is too small for some values, even with eviction. Writes refused: {Count}. Raise MaxMemoryMb ({MaxMemoryMb})")]
    private static partial void LogTooLarge(ILogger logger, long count, long maxMemoryMb);
}
