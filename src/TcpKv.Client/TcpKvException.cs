namespace TcpKv.Client;

/// <summary>A call to a server failed. The derived types say how.</summary>
public abstract class TcpKvException : Exception
{
    private protected TcpKvException(ServerAddress server, string message, Exception? innerException = null)
        : base(message, innerException) => Server = server;

    /// <summary>The server that the call was meant for.</summary>
    public ServerAddress Server { get; }
}

/// <summary>
/// The server could not be reached, or the connection was lost before the reply came. A write may have taken effect.
/// </summary>
public sealed class TcpKvConnectionException(ServerAddress server, string message, Exception? innerException = null)
    : TcpKvException(server, message, innerException);

/// <summary>No reply came in time. A write may have taken effect, or may still do so.</summary>
public sealed class TcpKvTimeoutException(ServerAddress server, string message) : TcpKvException(server, message);

/// <summary>
/// The server sent something that the protocol doesn't allow, which ends the connection, or a value over
/// <see cref="KeyValueClientOptions.MaxValueBytes"/>, which fails only its own call.
/// </summary>
public sealed class TcpKvProtocolException(ServerAddress server, string message) : TcpKvException(server, message);

/// <summary>The server refused the request, which had no effect. The message includes the server's reason.</summary>
public sealed class TcpKvServerException(ServerAddress server, string message) : TcpKvException(server, message);

/// <summary>Too many calls are already waiting for this server. Nothing was sent.</summary>
public sealed class TcpKvBusyException(ServerAddress server, string message) : TcpKvException(server, message);
