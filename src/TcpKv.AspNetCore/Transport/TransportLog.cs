using System.Net;
using Microsoft.Extensions.Logging;

namespace TcpKv.AspNetCore.Transport;

/// <summary>What the transport logs, beside the engine's own log.</summary>
internal sealed partial class TransportLog(ILoggerFactory loggers)
{
    private readonly ILogger _logger = loggers.CreateLogger("TcpKv.AspNetCore");

    [LoggerMessage(1, LogLevel.Information, "{EndPoint} stays on Kestrel's own transport: {Why}")]
    public partial void LeftToKestrel(EndPoint endPoint, string why);

    [LoggerMessage(2, LogLevel.Error, "A ConnectionClosed callback of connection {ConnectionId} failed")]
    public partial void ClosedCallbackFailed(string connectionId, Exception error);
}
