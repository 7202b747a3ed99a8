using System.Net;
using TcpKv.Engine.Edge;

namespace TcpKv.AspNetCore.KestrelAsModel;

/// <summary>What <see cref="KestrelEdge"/> has learnt of a connection, kept among its features.</summary>
internal sealed class KestrelClient
{
    public IPEndPoint? EndPoint { get; set; }

    public AddressLimit? CountedIn { get; set; }

    /// <summary>Below TLS, so that it counts what the socket is given. Null on a plain port.</summary>
    public CountingWriter? Wire { get; set; }

    /// <summary>Runs out with the time for the handshake.</summary>
    public CancellationTokenSource? HandshakeClock { get; set; }

    /// <summary>What to count if the connection ends before it is established.</summary>
    public HandshakeFault Fault { get; set; } = HandshakeFault.Abandoned;

    public bool IsEstablished { get; set; }

    /// <summary>Whether an engine's connection has taken over its slot and its address's place, and gives them back itself.</summary>
    public bool IsHandedOver { get; set; }
}
