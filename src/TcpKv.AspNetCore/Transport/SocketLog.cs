using Microsoft.AspNetCore.Connections;
using Microsoft.Extensions.Logging;
using TcpKv.Engine.Core;

namespace TcpKv.AspNetCore.Transport;

/// <summary>The events of a connection's life, with the category, ids and texts of Kestrel's sockets, which filters and tests rely on.</summary>
internal sealed partial class SocketLog(ILoggerFactory loggers, TelemetryQueue telemetry)
{
    private readonly ILogger _logger = telemetry.Wrap(loggers.CreateLogger("Microsoft.AspNetCore.Server.Kestrel.Transport.Sockets"));

    // A connection's id is made when it is first asked for.
    private bool IsOn => _logger.IsEnabled(LogLevel.Debug);

    public void PauseOrResume(ConnectionContext connection, bool isPaused)
    {
        if (IsOn && isPaused) ConnectionPause(connection.ConnectionId);
        else if (IsOn) ConnectionResume(connection.ConnectionId);
    }

    public void ReadFin(ConnectionContext connection)
    {
        if (IsOn) ConnectionReadFin(connection.ConnectionId);
    }

    public void WriteFin(ConnectionContext connection, string reason)
    {
        if (IsOn) ConnectionWriteFin(connection.ConnectionId, reason);
    }

    public void WriteReset(ConnectionContext connection, string reason)
    {
        if (IsOn) ConnectionWriteRst(connection.ConnectionId, reason);
    }

    public void Error(ConnectionContext connection, Exception error)
    {
        if (IsOn) ConnectionError(connection.ConnectionId, error);
    }

    public void Reset(ConnectionContext connection)
    {
        if (IsOn) ConnectionReset(connection.ConnectionId);
    }

    [LoggerMessage(4, LogLevel.Debug, "Connection id \"{ConnectionId}\" paused.")]
    private partial void ConnectionPause(string connectionId);

    [LoggerMessage(5, LogLevel.Debug, "Connection id \"{ConnectionId}\" resumed.")]
    private partial void ConnectionResume(string connectionId);

    [LoggerMessage(6, LogLevel.Debug, "Connection id \"{ConnectionId}\" received FIN.")]
    private partial void ConnectionReadFin(string connectionId);

    [LoggerMessage(7, LogLevel.Debug, "Connection id \"{ConnectionId}\" sending FIN because: \"{Reason}\"")]
    private partial void ConnectionWriteFin(string connectionId, string reason);

    [LoggerMessage(8, LogLevel.Debug, "Connection id \"{ConnectionId}\" sending RST because: \"{Reason}\"")]
    private partial void ConnectionWriteRst(string connectionId, string reason);

    [LoggerMessage(14, LogLevel.Debug, "Connection id \"{ConnectionId}\" communication error.")]
    private partial void ConnectionError(string connectionId, Exception error);

    [LoggerMessage(19, LogLevel.Debug, "Connection id \"{ConnectionId}\" reset.")]
    private partial void ConnectionReset(string connectionId);
}
