using System.Net;
using System.Net.Sockets;
using TcpKv.Testing;
using TcpKv.Wire;
using static TcpKv.Soak.Client;

namespace TcpKv.Soak;

/// <summary>Clients that each keep within their own limits, and together want the server's whole heap several times over.</summary>
internal static class Crowd
{
    private const int Clients = 100;
    private const int MessagesEach = 8;
    private const int PartsOfMessage = 40;

    private static readonly TimeSpan Duration = TimeSpan.FromSeconds(3);

    private static readonly byte[] UnfinishedEchoes =
    [
        .. Enumerable.Range(0, MessagesEach * PartsOfMessage)
            .SelectMany(part => CoTcpPart((uint)part % MessagesEach, CoTcpRequestCode.Echo, new byte[CoTcpFrame.MaxSentPayloadBytes], hasMore: true)),
    ];

    /// <summary>Each sends what the server takes, and all leave together.</summary>
    public static void Visit(IPEndPoint coTcp)
    {
        Peer[] peers = [.. Enumerable.Range(0, Clients).Select(_ => new Peer(coTcp))];
        foreach (Peer peer in peers)
            _ = peer.Socket.SendAsync(UnfinishedEchoes, SocketFlags.None);
        Thread.Sleep(Duration);
        Array.ForEach(peers, peer => peer.Reset());
    }
}
