using System.Net;

namespace TcpKv.Cli.Load;

/// <summary>A socket has something to read (its end or an error included), or room to write.</summary>
internal readonly record struct Readiness(int Slot, bool CanRead, bool CanWrite);

/// <summary>
/// Non-blocking client sockets in numbered slots, for one thread. A failure is a result, not an exception:
/// tens of thousands of connections can fail at once.
/// </summary>
internal abstract class SocketSet : IDisposable
{
    /// <summary>The result of an operation that has to wait for readiness.</summary>
    public const int WouldBlock = -1;

    /// <summary>The result of an operation that failed, for the reason in <see cref="LastError"/>.</summary>
    public const int Failed = -2;

    public string LastError { get; private set; } = "";

    /// <summary>The fastest kind that this system has.</summary>
    public static SocketSet Create(int slots) => EpollSocketSet.IsSupported ? new EpollSocketSet(slots) : new SelectSocketSet(slots);

    /// <summary>Starts to connect. Gives 0 if that is done already; after <see cref="WouldBlock"/>, watch for writes.</summary>
    public abstract int Connect(int slot, SocketAddress server, IPAddress? source);

    /// <summary>Gives 0 if a connection that was under way has been made.</summary>
    public abstract int FinishConnect(int slot, SocketAddress server);

    /// <summary>Gives the bytes that the socket took.</summary>
    public abstract int Send(int slot, ReadOnlySpan<byte> bytes);

    /// <summary>Gives the bytes read, or 0 at the end of the stream.</summary>
    public abstract int Receive(int slot, Span<byte> buffer);

    /// <inheritdoc cref="Client.Dialer.IsConnectedToItself"/>
    public abstract bool IsConnectedToItself(int slot);

    /// <summary>Whether <see cref="Wait"/> reports room to write. It always reports input.</summary>
    public abstract void WatchWrites(int slot, bool watch);

    /// <summary>Empties a slot, if it has a socket. A reset leaves no port waiting in TIME_WAIT.</summary>
    public abstract void Close(int slot, bool reset);

    /// <summary>Waits until sockets are ready or the time has passed. The result is valid until the next call.</summary>
    public abstract ReadOnlySpan<Readiness> Wait(long nanoseconds);

    /// <summary>Frees the set itself, once its slots have been closed.</summary>
    public virtual void Dispose()
    {
    }

    protected int Fail(string reason)
    {
        LastError = reason;
        return Failed;
    }
}
