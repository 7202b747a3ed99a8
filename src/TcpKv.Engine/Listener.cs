using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;

namespace TcpKv.Engine;

/// <summary>One port of a <see cref="TcpServer"/>.</summary>
[SuppressMessage("Design", "CA1001", Justification = "The server closes the socket; a user must not.")]
public sealed class Listener
{
    // A peer that vanished is noticed two minutes after its last packet.
    private const int KeepAliveAfterSeconds = 60;
    private const int KeepAliveIntervalSeconds = 10;
    private const int KeepAliveProbes = 6;
    private const int LinuxTcpNotSentLowWater = 25;

    private Socket? _socket;
    private volatile bool _isRemoved;

    internal Listener(ServerContext server, int port, Func<FrameHandler> createHandler, ListenerOptions options)
    {
        (Server, CreateHandler, Options) = (server, createHandler, options);
        Timeouts = Timeouts.From(server.Options);
        EndPoint = new IPEndPoint(IPAddress.Parse(server.Options.Address), port);
    }

    /// <summary>The address and port. Once the server has started, port 0 has become the one that the system picked.</summary>
    public IPEndPoint EndPoint { get; private set; }

    /// <summary>This port's settings.</summary>
    public ListenerOptions Options { get; }

    internal ServerContext Server { get; }

    internal Func<FrameHandler> CreateHandler { get; }

    internal Timeouts Timeouts { get; }

    internal Socket Socket => _socket ?? throw new InvalidOperationException("The listener isn't bound.");

    /// <summary>Set once the model has been told to free the port.</summary>
    internal bool IsRemoved
    {
        get => _isRemoved;
        set => _isRemoved = value;
    }

    internal bool IsAccepting => !_isRemoved && Server.Phase == ServerPhase.Running;

    /// <summary>Makes what stands between a new connection's socket and its handler. A plain port has none.</summary>
    internal Func<Connection, StreamStage?> CreateStage { get; set; } = _ => null;

    internal void Bind()
    {
        try
        {
            _socket = new Socket(EndPoint.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
            SetInheritedOptions(_socket);
            _socket.Bind(EndPoint);
            _socket.Listen(Server.Options.Backlog);
            EndPoint = (IPEndPoint)_socket.LocalEndPoint!;
        }
        catch (SocketException error)
        {
            throw new TcpServerStartException($"Can't listen on {EndPoint} for {Options.Name}: {error.Message}.", error);
        }
    }

    internal void Unbind() => _socket?.Dispose();

    // Accepted sockets inherit these, which saves several system calls per connection.
    private void SetInheritedOptions(Socket socket)
    {
        if (EndPoint.Address.Equals(IPAddress.IPv6Any)) socket.DualMode = true;
        socket.NoDelay = true;
        socket.SetSocketOption(SocketOptionLevel.Socket, SocketOptionName.KeepAlive, true);
        socket.SetSocketOption(SocketOptionLevel.Tcp, SocketOptionName.TcpKeepAliveTime, KeepAliveAfterSeconds);
        socket.SetSocketOption(SocketOptionLevel.Tcp, SocketOptionName.TcpKeepAliveInterval, KeepAliveIntervalSeconds);
        socket.SetSocketOption(SocketOptionLevel.Tcp, SocketOptionName.TcpKeepAliveRetryCount, KeepAliveProbes);
        if (Options.KernelSendQueueBytes is { } bytes && OperatingSystem.IsLinux())
            socket.SetRawSocketOption((int)ProtocolType.Tcp, LinuxTcpNotSentLowWater, BitConverter.GetBytes(bytes));
    }
}
