using Microsoft.Extensions.DependencyInjection;
using TcpKv.Storage.Store;
using TcpKv.Wire;
using static TcpKv.Services.Tests.CoTcp.Messages;

namespace TcpKv.Services.Tests.CoTcp;

public sealed class CoTcpCrowdTests
{
    private const int Megabyte = 1 << 20;

    [Theory, EveryContender]
    public async Task Honest_readers_and_writers_of_large_values_all_finish_within_a_small_budget(string contender)
    {
        using var server = TestServer.Start(contender, "--CoTcpPort", "0", "--MaxBufferMb", "4");
        byte[] value = Noise(Megabyte);

        await Task.WhenAll(Enumerable.Range(0, 24).Select(client => Task.Factory.StartNew(
            () =>
            {
                Peer peer = server.Connect("CoTCP");
                Assert.Equal(CoTcpReplyCode.Ok, peer.Ask(Write, Keyed("shared", value)).Code);
                peer.Send(Join(Enumerable.Range(0, 3).Select(id => Part((uint)id, Read, Keyed("shared")))));
                Assert.All(peer.ReceiveReplies(3), reply => Assert.True(value.AsSpan().SequenceEqual(reply.Payload)));
            },
            CancellationToken.None,
            TaskCreationOptions.LongRunning,
            TaskScheduler.Default)));
    }

    [Theory, EveryContender(Baseline = false)]
    public void Stalled_readers_cannot_keep_many_times_the_budget_in_replaced_values(string contender)
    {
        const int ValueBytes = 8 * Megabyte;
        using var server = TestServer.Start(contender, "--CoTcpPort", "0", "--MaxBufferMb", "32", "--MaxValueBytes", $"{ValueBytes}", "--AdminPort", "0");
        var store = server.Services.GetRequiredService<KeyValueStore>();
        server.Services.GetRequiredService<Engine.TcpServer>().Context.Budget.ChecksUntilReaderStalls = 5;
        byte[] value = new byte[ValueBytes];
        long mostDetachedBytes = 0;
        for (int round = 0; round < 8; round++)
        {
            Assert.True(store.TryWrite("k"u8, value));
            Peer reader = server.Connect("CoTCP");
            reader.Socket.ReceiveBufferSize = 4096;
            reader.Send(Part(1, Read, Keyed("k")));
            reader.Receive(1);

            mostDetachedBytes = Math.Max(mostDetachedBytes, store.DetachedBytes);
        }

        Assert.InRange(mostDetachedBytes, 2 * ValueBytes, (32 * Megabyte) + (2 * ValueBytes));
        Assert.True(server.Metric("tcpkv_connections_closed_total", "reason=\"buffer_limit\"") > 0);
    }
}
