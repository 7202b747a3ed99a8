using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;
using TcpKv.Storage.Log;
using TcpKv.Wire;

namespace TcpKv.Services.Ingest;

/// <summary>Adds the ingest port, and its log if there is one, to a server.</summary>
internal static partial class IngestService
{
    public static void Add(ServerSetup setup)
    {
        ServerOptions options = setup.Options;
        RefuseWhatWouldKeepNothing(options);
        if (options.IngestPort.IsOff)
            return;

        var settings = new IngestSettings(options.MaxValueBytes, TimeSpan.FromMilliseconds(options.AckIntervalMs));
        var listener = new ListenerOptions { Name = "Ingest", MaxFrameBytes = IngestFrame.HeaderBytes + options.MaxValueBytes };
        if (options.IngestLog is null)
        {
            setup.Listen(ServicePortName.IngestPort, listener, (services, _) =>
            {
                LogDropping(services.GetRequiredService<ILogger<IngestHandler>>());
                return () => new DroppingHandler(settings);
            });
            return;
        }

        setup.Services.AddSingleton(new IngestLogOptions(options.IngestLog, (long)options.IngestLogRotateMb << 20, (long)options.IngestLogKeepMb << 20));
        setup.Services.AddSingleton<HostedLog>();
        setup.Services.AddHealthChecks().AddCheck<HostedLog>("ingest-log");
        setup.Listen(ServicePortName.IngestPort, listener, (services, _) =>
        {
            CommitQueue queue = services.GetRequiredService<HostedLog>().Queue;
            return () => new LoggingHandler(settings, queue);
        });
    }

    // Someone who names the port, a log or its rotation believes that messages are being kept.
    private static void RefuseWhatWouldKeepNothing(ServerOptions options)
    {
        if (options is { IngestLog: not null, IngestPort.IsOff: true })
            throw new OptionException("IngestLog needs IngestPort: with no port, nothing would reach the log.");
        if (options is { IngestLogRotateMb: > 0, IngestLog: null })
            throw new OptionException("IngestLogRotateMb needs IngestLog: there is no log to rotate.");
        if (options is { IngestLogKeepMb: > 0, IngestLog: null })
            throw new OptionException("IngestLogKeepMb needs IngestLog: there is no log to trim.");
        if (options is { IngestPort.IsOff: false, IngestLog: null, DiscardIngest: false })
            throw new OptionException("IngestPort needs --IngestLog FILE to keep its messages, or --DiscardIngest true to acknowledge and drop them.");
    }

    [LoggerMessage(LogLevel.Warning, "Ingest messages are counted and dropped, as DiscardIngest asks")]
    private static partial void LogDropping(ILogger logger);
}
