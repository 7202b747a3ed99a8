using System.Net;
using System.Net.Sockets;
using TcpKv.Wire;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Client.Tests.Ingest;

/// <summary>Peers that close their connections for other reasons than a message's size.</summary>
public sealed class FalseRefusalTests
{
    private static readonly IngestClientOptions Eager = new() { MaxReconnectDelay = TimeSpan.FromMilliseconds(50), CloseTimeout = Wait.Limit };

    /// <summary>The peers run side by side, since each mostly waits. Each closes as many connections as it takes to find a refusal.</summary>
    [Fact]
    public Task No_message_is_given_up_for_a_close_that_its_size_did_not_cause() => Task.WhenAll(
        // The server's log has failed.
        DeliverAfterClosesAsync(4, (_, _) => Task.CompletedTask),

        // A proxy has no server behind it.
        DeliverAfterClosesAsync(4, (_, _) => Task.Delay(200)),

        // The server fails at each commit.
        DeliverAfterClosesAsync(4, (connection, _) => connection.ReadExactlyAsync(new byte[Messages(9, 1).Length]).AsTask()),

        // The log has failed behind an unsteady link, so the later closes come just after the header by chance.
        DeliverAfterClosesAsync(
            6, (connection, attempt) => attempt < 2 ? Task.CompletedTask : connection.ReadExactlyAsync(new byte[IngestFrame.HeaderBytes]).AsTask()));

    /// <summary>A proxy that sweeps for idle connections closes each after a silence of its own length.</summary>
    [Fact]
    public Task No_message_is_given_up_for_a_peer_that_closes_after_a_silence()
    {
        int[] silencesMs = [100, 150, 75, 150, 300];
        return DeliverAfterClosesAsync(silencesMs.Length, (connection, attempt) =>
        {
            while (connection.Socket.Poll(TimeSpan.FromMilliseconds(silencesMs[attempt]), SelectMode.SelectRead) && connection.Read(new byte[100]) > 0)
                continue;
            return Task.CompletedTask;
        });
    }

    /// <summary>A short FrameTimeoutSeconds ends every connection on which the header comes slowly.</summary>
    [Fact]
    public async Task After_a_slow_header_was_cut_short_the_message_is_sent_at_full_speed()
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", ((IPEndPoint)listener.LocalEndpoint).Port), Eager);
        await client.SendAsync(9, PayloadOf(9));
        byte[] received = new byte[Messages(9, 1).Length];
        for (int attempt = 0; attempt < 2; attempt++)
            (await listener.AcceptSocketAsync().WaitAsync(Wait.Limit)).Dispose();

        using var served = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
        int firstBytes = await served.ReadAsync(received);
        await served.ReadExactlyAsync(received.AsMemory(firstBytes));
        await served.WriteAsync(Ack(9, 0));

        Assert.Equal(received.Length, firstBytes);
    }

    private static async Task DeliverAfterClosesAsync(int closes, Func<NetworkStream, int, Task> beforeClose)
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", ((IPEndPoint)listener.LocalEndpoint).Port), Eager);
        await client.SendAsync(9, PayloadOf(9));
        byte[] received = new byte[Messages(9, 1).Length];

        for (int attempt = 0; attempt < closes; attempt++)
        {
            using var closed = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
            await beforeClose(closed, attempt);
            closed.Socket.Shutdown(SocketShutdown.Send);
            await closed.CopyToAsync(Stream.Null).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing | ConfigureAwaitOptions.ContinueOnCapturedContext);
        }

        using var served = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
        await served.ReadExactlyAsync(received);
        await served.WriteAsync(Ack(9, 0));
        await client.FlushAsync();

        Assert.Equal(Messages(9, 1), received);
        Assert.Equal(1, client.Acknowledged);
    }
}
