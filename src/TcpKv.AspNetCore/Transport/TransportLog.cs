using System.Net;
using Microsoft.Extensions.Logging;
using TcpKv.Engine;
using TcpKv.Engine.Core;

namespace TcpKv.AspNetCore.Transport;

/// <summary>What the transport logs, beside the engine's own log. Without the engine's queue, the caller waits for the sinks.</summary>
internal sealed partial class TransportLog(ILoggerFactory loggers, TelemetryQueue? telemetry = null)
{
    private readonly ILogger _logger = (telemetry ?? new TelemetryQueue()).Wrap(loggers.CreateLogger("TcpKv.AspNetCore"));

    [LoggerMessage(1, LogLevel.Information, "{EndPoint} stays on Kestrel's own transport: {Why}")]
    public partial void LeftToKestrel(EndPoint endPoint, string why);

    [LoggerMessage(2, LogLevel.Error, "A ConnectionClosed callback of connection {ConnectionId} failed")]
    public partial void ClosedCallbackFailed(string connectionId, Exception error);

    [LoggerMessage(5, LogLevel.Information, "TcpKv is on, with the model {Model}. Requests run {Requests}. Outbound polling is {Polling}. The thread pool's spinning is {Spinning}")]
    public partial void On(IoModel model, string requests, string polling, string spinning);

    [LoggerMessage(6, LogLevel.Warning, "Code that resumed after outbound calls has held all {Threads} polling threads for over a second. Until one returns, completions go to the thread pool, which costs more CPU. Put await Task.Yield() before code that blocks for long")]
    public partial void OutboundStuck(int threads);

    [LoggerMessage(10, LogLevel.Information, "TcpKv is off, since {Why}. Kestrel uses its own sockets. The thread pool's spinning is {Spinning}")]
    public partial void Off(string why, string spinning);

    [LoggerMessage(11, LogLevel.Warning, "TcpServer:{Setting} does nothing under Kestrel here: {Advice}")]
    public partial void SettingUnused(string setting, string advice);

    [LoggerMessage(12, LogLevel.Warning, "TcpServer:{Setting} no longer applies to Kestrel's endpoints, since TcpKv is off. In its place, use {Alternative}")]
    public partial void LimitLifted(string setting, string alternative);
}
