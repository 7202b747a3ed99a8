using System.Net;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Proxy;
using TcpKv.Engine.Edge.Tls;

namespace TcpKv.Engine.Edge;

/// <summary>What a new connection on one port must pass: the PROXY header, the limit on its address, and TLS, in that order.</summary>
internal sealed class PortEdge(Listener listener)
{
    private readonly TrustedProxies _proxies = TrustedProxies.Parse(listener.Options.TrustedProxies ?? listener.Server.Options.TrustedProxies);
    private readonly ServerEdge _server = listener.ServerEdge;
    private readonly AddressLimit? _addressLimit = listener.Options.MaxConnectionsPerAddress switch
    {
        null => listener.ServerEdge.AddressLimit,
        0 => null,
        int own => new AddressLimit(own),
    };

    public TlsPort? Tls { get; } = listener.Options.Tls is { } tls ? new TlsPort(tls, listener.ServerEdge.Log) : null;

    public bool BeginsWithTls => Tls is not null && !listener.Options.DeferTls;

    public bool IsPlain => !BeginsWithTls && _addressLimit is null && !_proxies.TrustsAnyAddress && !_proxies.TrustsUnixSockets;

    public bool ExpectsProxyHeader(IPEndPoint? peer) => listener.IsUnixSocket ? _proxies.TrustsUnixSockets : _proxies.Trusts(peer?.Address);

    /// <summary>Null for a plain port, which pays nothing.</summary>
    public StreamStage? CreateStage(Connection connection)
    {
        if (IsPlain) return null;

        IPEndPoint? peer = connection.RemoteEndPoint;
        return ExpectsProxyHeader(peer) ? new ProxyStage { RemoteEndPoint = peer } : Admit(connection, peer);
    }

    /// <summary>The stage for a client whose address is known. Null if that address has too many: the connection is then closed.</summary>
    public StreamStage? Admit(Connection connection, IPEndPoint? client, ProxyInfo? proxy = null)
    {
        if (TryEnter(client, out AddressLimit? limit))
        {
            return !BeginsWithTls
                ? new PlainStage { RemoteEndPoint = client, Proxy = proxy, CountedIn = limit }
                : new TlsStage(Tls!, connection) { RemoteEndPoint = client, Proxy = proxy, CountedIn = limit };
        }
        connection.Abort(CloseReason.AddressLimit);
        return null;
    }

    /// <summary>The stage that takes the place of a plain connection's, if it has one.</summary>
    public StreamStage CreateDeferredTlsStage(Connection connection) => new TlsStage(Tls!, connection)
    {
        RemoteEndPoint = connection.RemoteEndPoint,
        Proxy = connection.Stage?.Proxy,
        CountedIn = connection.Stage?.CountedIn,
    };

    /// <param name="client">Null, as on a Unix socket, has no limit.</param>
    /// <param name="limit">What the client must leave when it closes, if anything.</param>
    public bool TryEnter(IPEndPoint? client, out AddressLimit? limit)
    {
        limit = client is null ? null : _addressLimit;
        if (limit is null || limit.TryEnter(client!.Address)) return true;

        limit = null;
        listener.Server.Admission.Refuse($"{client.Address} has reached MaxConnectionsPerAddress");
        return false;
    }

    public void NoteFailure(IPEndPoint? peer, HandshakeFault fault, string? detail = null) =>
        _server.NoteFailedHandshake(listener.Options.Name, peer, fault, detail);

    /// <summary>Counts a handshake that the connection's close cut short, unless the stage has counted it.</summary>
    public void NoteUnfinished(Connection connection)
    {
        if (connection.Reason == CloseReason.HandshakeTimeout) NoteFailure(connection.RemoteEndPoint, HandshakeFault.Timeout);
        else if (connection.Reason is CloseReason.PeerClosed or CloseReason.ConnectionLost) NoteFailure(null, HandshakeFault.Abandoned);
    }
}
