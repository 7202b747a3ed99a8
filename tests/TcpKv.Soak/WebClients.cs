using System.Net;
using static TcpKv.Soak.Client;

namespace TcpKv.Soak;

/// <summary>The clients of <see cref="TransportApp"/>, polite and rude.</summary>
internal static class WebClients
{
    private const int CrowdSize = 100;

    private static readonly TimeSpan CrowdDuration = TimeSpan.FromSeconds(3);
    private static readonly byte[] LargeUpload = new byte[5 << 20];

    public static Client[] All { get; } =
    [
        new("Web", 10, Echoes),
        new("Web", 200, BlocksNowAndThen),
        new("Web", 30, peer => peer.Reset()),
        new("Web", 100, AbandonsADownload),
        new("Web", 100, AbandonsAnUpload),
    ];

    /// <summary>Each uploads and never reads the echo, and all leave together.</summary>
    public static void VisitInCrowd(IPEndPoint web)
    {
        Peer[] peers = [.. Enumerable.Range(0, CrowdSize).Select(_ => new Peer(web))];
        foreach (Peer peer in peers)
        {
            Ask(peer, sleepMs: 0, LargeUpload.Length);
            _ = peer.Socket.SendAsync(LargeUpload);
        }
        Thread.Sleep(CrowdDuration);
        Array.ForEach(peers, peer => peer.Reset());
    }

    private static void Echoes(Peer peer)
    {
        for (int request = 0; request < 50; request++, Thread.Sleep(10)) Echo(peer, sleepMs: 0);
    }

    // The requests that block hold a thread, so the transport keeps switching between running them inline and on the thread pool.
    private static void BlocksNowAndThen(Peer peer)
    {
        for (int request = 0; request < 5; request++) Echo(peer, sleepMs: 0);
        Echo(peer, sleepMs: Random.Shared.Next(4) == 0 ? 12 : 0);
    }

    private static void AbandonsADownload(Peer peer)
    {
        peer.Send("GET /endless HTTP/1.1\r\nHost: soak\r\n\r\n");
        peer.Receive(Random.Shared.Next(1, 200_000));
        if (Random.Shared.Next(2) == 0) peer.HalfClose();
        else peer.Reset();
    }

    private static void AbandonsAnUpload(Peer peer)
    {
        Ask(peer, sleepMs: 0, bodyLength: 100_000);
        peer.Send(RandomBytes(50_000));
        peer.Reset();
    }

    private static void Echo(Peer peer, int sleepMs)
    {
        byte[] body = RandomBytes(1 << Random.Shared.Next(16));
        Ask(peer, sleepMs, body.Length);
        peer.Send(body);
        Assert.Equal("HTTP/1.1 200 OK", peer.ReceiveLine());
        while (peer.ReceiveLine() != "") { }
        AssertBytes(body, peer.Receive(body.Length));
    }

    private static void Ask(Peer peer, int sleepMs, int bodyLength) =>
        peer.Send($"POST /echo/{sleepMs} HTTP/1.1\r\nHost: soak\r\nContent-Length: {bodyLength}\r\n\r\n");
}
