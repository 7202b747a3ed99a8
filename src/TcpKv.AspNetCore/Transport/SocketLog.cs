using Microsoft.Extensions.Logging;
using TcpKv.Engine.Core;

namespace TcpKv.AspNetCore.Transport;

/// <summary>The events of a connection's life, with the category, ids and texts of Kestrel's sockets, which filters and tests rely on.</summary>
internal sealed partial class SocketLog(ILoggerFactory loggers, TelemetryQueue telemetry)
{
    private readonly ILogger _logger = telemetry.Wrap(loggers.CreateLogger("Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets"));

    [LoggerMessage(4, LogLevel.Debug, "Connection id \"{ConnectionId}\" paused.")]
    public partial void ConnectionPause(string connectionId);

    [LoggerMessage(5, LogLevel.Debug, "Connection id \"{ConnectionId}\" resumed.")]
    public partial void ConnectionResume(string connectionId);

    [LoggerMessage(6, LogLevel.Debug, "Connection id \"{ConnectionId}\" received FIN.")]
    public partial void ConnectionReadFin(string connectionId);

    [LoggerMessage(7, LogLevel.Debug, "Connection id \"{ConnectionId}\" sending FIN because: \"{Reason}\"")]
    public partial void ConnectionWriteFin(string connectionId, string reason);

    [LoggerMessage(8, LogLevel.Debug, "Connection id \"{ConnectionId}\" sending RST because: \"{Reason}\"")]
    public partial void ConnectionWriteRst(string connectionId, string reason);

    [LoggerMessage(14, LogLevel.Debug, "Connection id \"{ConnectionId}\" communication error.")]
    public partial void ConnectionError(string connectionId, Exception error);

    [LoggerMessage(19, LogLevel.Debug, "Connection id \"{ConnectionId}\" reset.")]
    public partial void ConnectionReset(string connectionId);
}
