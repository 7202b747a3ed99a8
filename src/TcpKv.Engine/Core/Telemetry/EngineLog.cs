using System.Net;
using Microsoft.Extensions.Logging;

namespace TcpKv.Engine.Core;

/// <summary>Everything that the engine logs. Whatever a client can cause is throttled, each kind by itself.</summary>
internal sealed partial class EngineLog(ILogger logger, TimeProvider time)
{
    private readonly ILogger _logger = logger;
    private readonly Throttle _refusals = new(time);
    private readonly Throttle _acceptFailures = new(time);
    private readonly Throttle _handlerFailures = new(time);
    private readonly Throttle _blockedHandlers = new(time);
    private readonly Throttle _bufferHolders = new(time);

    public void Refused(string cause)
    {
        if (_refusals.TryPass(out long skipped)) LogRefused(cause, skipped);
    }

    public void AcceptFailed(string cause)
    {
        if (_acceptFailures.TryPass(out long skipped)) LogAcceptFailed(cause, skipped);
    }

    public void HandlerFailed(string listener, ConnectionHandle connection, Exception error)
    {
        if (_handlerFailures.TryPass(out long skipped)) LogHandlerFailed(listener, connection.Id, connection.RemoteEndPoint, skipped, error);
    }

    public void HandlerBlocks(FrameHandler handler, string? thread, TimeSpan atLeast)
    {
        if (_blockedHandlers.TryPass(out long skipped))
            LogHandlerBlocks(handler.BlockingCode, thread, atLeast.TotalMilliseconds, handler.BlockingAdvice, skipped);
    }

    public void LoopThreadsStuck()
    {
        if (_blockedHandlers.TryPass(out long skipped)) LogLoopThreadsStuck(skipped);
    }

    public void BufferHolderClosed(long maxBufferMb)
    {
        if (_bufferHolders.TryPass(out long skipped)) LogBufferHolderClosed(maxBufferMb, skipped);
    }

    [LoggerMessage(2, LogLevel.Information, "Model {Model}, for up to {MaxConnections} connections")]
    public partial void ModelInUse(string model, int maxConnections);

    [LoggerMessage(3, LogLevel.Information, "Auto chose {Model}: {Why}")]
    public partial void AutoChose(IoModel model, string why);

    [LoggerMessage(4, LogLevel.Warning, "MaxConnections is lowered from {Asked} to {Room} to fit the open-file limit of {Limit}; raise that with ulimit -n")]
    public partial void MaxConnectionsLowered(int asked, int room, int limit);

    [LoggerMessage(5, LogLevel.Information, "Draining {Connections} connections")]
    public partial void Draining(int connections);

    [LoggerMessage(6, LogLevel.Warning, "The drain ran out of time: resetting {Connections} connections")]
    public partial void DrainCutShort(int connections);

    [LoggerMessage(7, LogLevel.Warning, "HostOptions.ShutdownTimeout ({HostSeconds} s) will cut DrainTimeoutSeconds ({DrainSeconds} s) short")]
    public partial void HostCutsDrain(double hostSeconds, double drainSeconds);

    [LoggerMessage(13, LogLevel.Warning, "A log sink or a trace listener is too slow: {Count} events were dropped")]
    public partial void EventsDropped(long count);

    [LoggerMessage(8, LogLevel.Warning, "Refused a connection: {Cause} ({Skipped} more since the last such message)")]
    private partial void LogRefused(string cause, long skipped);

    [LoggerMessage(9, LogLevel.Warning, "Accepting is paused for a moment: {Cause} ({Skipped} more since the last such message)")]
    private partial void LogAcceptFailed(string cause, long skipped);

    [LoggerMessage(10, LogLevel.Error, "A {Name} handler failed, and its connection {ConnectionId} from {Peer} is closed ({Skipped} more since the last such message)")]
    private partial void LogHandlerFailed(string name, long connectionId, IPEndPoint? peer, long skipped, Exception error);

    [LoggerMessage(11, LogLevel.Warning, "{Handler} has blocked the thread '{Thread}' for over {Milliseconds} ms, and other connections wait for it; {Advice} ({Skipped} more since the last such message)")]
    private partial void LogHandlerBlocks(string handler, string? thread, double milliseconds, string advice, long skipped);

    [LoggerMessage(14, LogLevel.Warning, "Requests have held a loop's threads for over a second. Until one returns, that loop's requests go to the thread pool, which costs more CPU ({Skipped} more since the last such message)")]
    private partial void LogLoopThreadsStuck(long skipped);

    [LoggerMessage(12, LogLevel.Warning, "MaxBufferMb ({MaxBufferMb}) is used up: a connection that held buffers was reset ({Skipped} more since the last such message)")]
    private partial void LogBufferHolderClosed(long maxBufferMb, long skipped);
}
