using System.Net;
using System.Net.Sockets;

namespace TcpKv.Engine.Edge.Listening;

/// <summary>A socket that something other than the engine has bound.</summary>
internal abstract record BoundSocket(Socket Socket)
{
    public EndPoint EndPoint { get; } = Socket is { SocketType: SocketType.Stream, Connected: false, LocalEndPoint: { } bound and not IPEndPoint { Port: 0 } }
        ? bound
        : throw new ArgumentException("The socket must be a TCP or Unix stream socket that is bound, and not connected.");
}

/// <summary>
/// It stays its owner's, and other processes may accept on it during and after this server's life. So the engine never
/// shuts it down, closes it or removes its file, and keeps the length of its queue if it is listening already.
/// </summary>
internal sealed record InheritedSocket(Socket Socket) : BoundSocket(Socket);

/// <summary>It is the engine's to close from now on, and gets no option but these: no keep-alive, and no change to its file.</summary>
internal sealed record AdoptedSocket(Socket Socket, int Backlog, bool NoDelay) : BoundSocket(Socket);
