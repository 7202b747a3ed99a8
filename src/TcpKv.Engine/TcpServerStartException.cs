namespace TcpKv.Engine;

/// <summary>The server can't start: a port is taken, or this system can't run the model. The message is fit for a user.</summary>
public sealed class TcpServerStartException : Exception
{
    /// <summary>Makes the exception from a message that names the cause.</summary>
    public TcpServerStartException(string message, Exception? innerException = null) : base(message, innerException) { }
}
