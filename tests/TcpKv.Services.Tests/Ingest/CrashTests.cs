using System.Net.Sockets;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Services.Tests.Ingest;

public sealed class CrashTests : IDisposable
{
    private const int SendersPerRun = 4;

    private readonly TempFolder _folder = new();

    /// <summary>The contenders share one log, so each restart also recovers what another left.</summary>
    [Fact]
    public async Task Every_acknowledged_message_survives_kills_at_random_moments()
    {
        var random = new Random(9);
        var senders = new List<Sender>();
        string path = _folder.File("log");
        string[] contenders = [.. Contenders.Production, Contenders.Kestrel];
        foreach ((int kill, string contender) in contenders.Index())
        {
            using var server = ServerProcess.Start(
                contender,
                "--IngestPort", "0", "--IngestLog", path, "--IngestLogRotateMb", "1", "--AckIntervalMs", kill % 2 == 0 ? "0" : "1");
            Sender[] running = [.. Enumerable.Range(senders.Count, SendersPerRun).Select(number => new Sender(server.Connect("Ingest"), number))];
            senders.AddRange(running);

            Wait.Until(() => running.All(sender => sender.Acknowledged > 0), "the first acknowledgements");
            await Task.Delay(random.Next(40));
            server.Kill();
            await Task.WhenAll(running.Select(sender => sender.Ended));
        }

        ulong[] logged = new ulong[senders.Count];
        foreach (string file in Directory.GetFiles(_folder.Path, "log*").OrderBy(file => file == path).ThenBy(file => file, StringComparer.Ordinal))
        {
            LogContent content = Logs.Read(file);
            Assert.Empty(content.Damage);
            foreach (LoggedMessage message in content.Messages)
            {
                Assert.True((uint)message.Id == logged[message.Id >> 32]++, "A sender's messages are out of order, or one is missing.");
                Assert.True(PayloadOf(message.Id).AsSpan().SequenceEqual(message.Payload), "A payload has changed.");
            }
        }

        Assert.All(senders, (sender, number) => Assert.InRange(logged[number], sender.Acknowledged, ulong.MaxValue));
    }

    public void Dispose() => _folder.Dispose();

    /// <summary>Streams, a few batches ahead of the acknowledgements, until the connection breaks. Its number is the top half of its ids.</summary>
    private sealed class Sender
    {
        private const int BatchCount = 200;
        private const int WindowCount = 5 * BatchCount;

        private ulong _acknowledged;

        public Sender(Peer peer, int number) => Ended = Task.Run(() => Stream(peer, (ulong)number << 32));

        public Task Ended { get; }

        public ulong Acknowledged => Volatile.Read(ref _acknowledged);

        private void Stream(Peer peer, ulong firstId)
        {
            try
            {
                for (ulong sent = 0; ; sent += BatchCount)
                {
                    peer.Send(Messages(firstId + sent, BatchCount));
                    while (sent >= _acknowledged + WindowCount || peer.Socket.Available > 0)
                        Volatile.Write(ref _acknowledged, Covered(peer.Receive(12), firstId + _acknowledged) - firstId);
                }
            }
            catch (Exception error) when (error is SocketException or EndOfStreamException)
            {
                // The kill.
            }
        }
    }
}
