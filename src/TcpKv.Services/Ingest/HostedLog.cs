using System.Diagnostics.Metrics;
using System.Runtime.InteropServices;
using Microsoft.Extensions.Diagnostics.HealthChecks;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Storage.Log;

namespace TcpKv.Services.Ingest;

/// <summary>Ties the log to the server: its start-up errors, metrics, readiness and signals.</summary>
internal sealed partial class HostedLog : IHealthCheck, IDisposable
{
    private const PosixSignal FileSizeLimitExceeded = (PosixSignal)25;

    private readonly IngestLog _log;
    private readonly PosixSignalRegistration[] _signals;

    public HostedLog(IngestLogOptions options, IMeterFactory meters, IHostApplicationLifetime lifetime, ILogger<IngestLog> logger)
    {
        // Either signal would end the process, even during a long recovery. SIGHUP is logrotate's notice, and SIGXFSZ comes with
        // a write that fails anyway.
        _signals = OperatingSystem.IsWindows() ? [] : [Handle(PosixSignal.SIGHUP), Handle(FileSizeLimitExceeded)];

        Meter meter = meters.Create("TcpKv.Services");
        _log = Open(options with { Committed = CommitRecorder(meter) }, logger, lifetime.ApplicationStopping);
        meter.CreateObservableGauge("tcpkv.ingest.log.failed", () => _log.Failure is null ? 0 : 1, description: "1 once the log can't be written.");
        LogOpened(logger, options.Path);
    }

    public CommitQueue Queue => _log.Queue;

    public Task<HealthCheckResult> CheckHealthAsync(HealthCheckContext context, CancellationToken cancellationToken = default) =>
        Task.FromResult(_log.Failure is { } cause ? HealthCheckResult.Unhealthy(cause) : HealthCheckResult.Healthy());

    public void Dispose()
    {
        _log.Dispose();
        Array.ForEach(_signals, signal => signal.Dispose());
    }

    private static IngestLog Open(IngestLogOptions options, ILogger logger, CancellationToken stopping)
    {
        try
        {
            return new IngestLog(options, logger, stopping);
        }
        catch (Exception error) when (error is IOException or InvalidDataException or UnauthorizedAccessException)
        {
            throw new TcpServerStartException($"IngestLog {options.Path} can't be used: {error.Message.TrimEnd('.')}.", error);
        }
    }

    private static Action<int, TimeSpan> CommitRecorder(Meter meter)
    {
        Counter<long> written = meter.CreateCounter<long>("tcpkv.ingest.log.written", "By", "Bytes that the log has put on disk.");
        Histogram<double> duration = meter.CreateHistogram(
            "tcpkv.ingest.log.commit.duration",
            "s",
            "The time to write and flush one group commit.",
            advice: new InstrumentAdvice<double> { HistogramBucketBoundaries = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5] });
        return (bytes, elapsed) =>
        {
            written.Add(bytes);
            duration.Record(elapsed.TotalSeconds);
        };
    }

    private PosixSignalRegistration Handle(PosixSignal signal) => PosixSignalRegistration.Create(signal, context =>
    {
        context.Cancel = true;
        _log?.CheckForRename();
    });

    [LoggerMessage(LogLevel.Information, "Ingest messages are acknowledged once they are on disk in {Path}")]
    private static partial void LogOpened(ILogger logger, string path);
}
