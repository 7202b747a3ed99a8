using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine;

/// <summary>One port of a <see cref="TcpServer"/>.</summary>
public sealed class Listener
{
    internal Listener(ServerContext server, ServerEdge serverEdge, ListenAddress address, Func<FrameHandler> createHandler, ListenerOptions options)
    {
        Server = server;
        ServerEdge = serverEdge;
        CreateHandler = createHandler;
        Options = options;
        Index = server.PortIndexOf(options.Name);
        Timeouts = Timeouts.From(server.Options, options);
        Sockets = address.ToSockets(this, server.Options.Address);
        Edge = new PortEdge(this);
    }

    /// <summary>
    /// The address and port; for several addresses, the first. Once the server has started, port 0 has become the one
    /// that the system picked.
    /// </summary>
    /// <exception cref="InvalidOperationException">The port is a Unix socket, or is off.</exception>
    public IPEndPoint EndPoint => Sockets is [{ EndPoint: IPEndPoint first }, ..]
        ? first
        : throw new InvalidOperationException($"{Options.Name} has no IP address. Use {nameof(EndPoints)}.");

    /// <summary>Everywhere that the port listens. It is empty if the port is off.</summary>
    public IReadOnlyList<EndPoint> EndPoints => [.. Sockets.Select(socket => socket.EndPoint)];

    /// <summary>This port's settings.</summary>
    public ListenerOptions Options { get; }

    internal ServerContext Server { get; }

    internal Func<FrameHandler> CreateHandler { get; }

    /// <summary>Its index in each thread's table of traffic.</summary>
    internal int Index { get; }

    internal Timeouts Timeouts { get; }

    internal ServerEdge ServerEdge { get; }

    internal PortEdge Edge { get; }

    internal IReadOnlyList<ListenSocket> Sockets { get; private set; }

    internal SocketTuning Tuning => new(Options, Server.Options.Backlog, ServerEdge.Log);

    internal bool IsAccepting => Sockets.Any(socket => socket.IsAccepting);

    internal bool IsUnixSocket => Sockets is [{ EndPoint: UnixDomainSocketEndPoint }, ..];

    internal StreamStage? CreateStage(Connection connection) => Edge.CreateStage(connection);

    internal StreamStage CreateDeferredTlsStage(Connection connection) => Edge.CreateDeferredTlsStage(connection);

    internal void Bind() => Sockets = ListenSocket.BindAll(Sockets, Tuning);

    internal void Announce()
    {
        foreach (EndPoint endPoint in EndPoints) ServerEdge.Log.Listening(Options.Name, ListenAddress.Describe(endPoint));
        WatchTlsFiles();
    }

    internal void WatchTlsFiles()
    {
        if (Sockets.Count == 0 || Edge.Tls is not { } tls) return;

        tls.Announce(Options.Name);
        ServerEdge.WatchForRenewal(tls);
    }

    internal void Unbind()
    {
        foreach (ListenSocket socket in Sockets) socket.Close();
    }

    /// <summary>Asks the system only if the port has more than one address.</summary>
    internal IPEndPoint? FindLocalEndPoint(Connection connection)
    {
        if (Sockets is not [{ EndPoint: IPEndPoint first }, ..]) return null;

        bool isEveryAddress = first.Address.Equals(IPAddress.Any) || first.Address.Equals(IPAddress.IPv6Any);
        return Sockets.Count == 1 && !isEveryAddress ? first : connection.FindBoundEndPoint() ?? first;
    }
}
