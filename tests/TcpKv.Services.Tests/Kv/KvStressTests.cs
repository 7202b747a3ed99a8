using static TcpKv.Services.Tests.Kv.KvBytes;

namespace TcpKv.Services.Tests.Kv;

/// <summary>tseep's stress test: thousands of clients are connected at once, and each reads and then writes 255 bytes.</summary>
public class KvStressTests
{
    // For the server's reserve, and the tests that run beside this one.
    private const int SpareDescriptors = 2048;

    // Clients arrive in groups that even macOS's short listen queue can hold.
    private const int Wave = 128;

    [SkippableTheory, EveryContender]
    public void Each_of_thousands_of_clients_gets_its_own_replies(string contender)
    {
        // Starting 8,192 threads would take longer than all the other contenders together, and the baseline's sockets aren't ours to test.
        int count = contender is Contenders.ThreadPerConnection or Contenders.Kestrel ? 2048 : 8192;
        int needed = count + SpareDescriptors;
        Skip.If(OpenFiles.Limit < needed, $"{count} clients need an open-file limit of {needed}, and it is {OpenFiles.Limit}: raise ulimit -Hn.");

        // In a process of its own, so that the two ends of a connection don't count against one limit.
        using var server = ServerProcess.Start(contender);
        var endPoint = server.EndPoint();
        var random = new Random(count);
        var clients = new List<(Peer Peer, byte[] Key, byte[] Value)>(count);
        try
        {
            while (clients.Count < count)
            {
                byte[] entry = new byte[2 * 255];
                random.NextBytes(entry);
                clients.Add((new Peer(endPoint), entry[..255], entry[255..]));
                clients[^1].Peer.Send(Read(clients[^1].Key));
                if (clients.Count % Wave == 0)
                    clients[^Wave..].ForEach(client => Assert.Equal(Response(""), client.Peer.ReceiveReply()));
            }

            clients.ForEach(client => client.Peer.Send([.. Write(client.Key, client.Value), .. Read(client.Key)]));
            clients.ForEach(client => Assert.True(client.Peer.Receive(2 * 257).SequenceEqual([.. Response(client.Value), .. Response(client.Value)])));
        }
        finally
        {
            // An orderly close would leave each port waiting for a minute, and the contenders together need more than there are.
            clients.ForEach(client => client.Peer.Reset());
        }
    }
}
