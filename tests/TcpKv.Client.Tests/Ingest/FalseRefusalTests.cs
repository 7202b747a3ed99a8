using System.Net;
using System.Net.Sockets;
using TcpKv.Wire;
using static TcpKv.Testing.IngestPeer;

namespace TcpKv.Client.Tests.Ingest;

/// <summary>Peers that close their connections for other reasons than a message's size.</summary>
public sealed class FalseRefusalTests
{
    private static readonly IngestClientOptions Eager = new() { MaxReconnectDelay = TimeSpan.FromMilliseconds(50), CloseTimeout = Wait.Limit };

    private enum Closing
    {
        AtOnce,
        AfterFixedTime,
        AfterWholeMessage,
        AtOnceAndThenByChanceAfterHeader,
    }

    /// <summary>
    /// A failed log, a proxy with no server behind it, a server that fails at each commit, and a failed log behind an
    /// unsteady link. They run side by side, since each mostly waits.
    /// </summary>
    [Fact]
    public Task No_message_is_given_up_for_a_close_that_its_size_did_not_cause() => Task.WhenAll(Enum.GetValues<Closing>().Select(DeliverDespiteAsync));

    /// <summary>A proxy that sweeps for idle connections closes each after a silence of its own length.</summary>
    [Fact]
    public async Task No_message_is_given_up_for_a_peer_that_closes_after_a_silence()
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", ((IPEndPoint)listener.LocalEndpoint).Port), Eager);
        await client.SendAsync(9, PayloadOf(9));
        byte[] received = new byte[Messages(9, 1).Length];

        foreach (int silenceMs in (int[])[100, 150, 75, 150, 300])
        {
            using var closed = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
            while (closed.Socket.Poll(TimeSpan.FromMilliseconds(silenceMs), SelectMode.SelectRead) && closed.Socket.Receive(received) > 0)
                continue;

            closed.Socket.Shutdown(SocketShutdown.Send);
            await closed.CopyToAsync(Stream.Null).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing | ConfigureAwaitOptions.ContinueOnCapturedContext);
        }

        using var served = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
        await served.ReadExactlyAsync(received);
        await served.WriteAsync(Ack(9, 0));
        await client.FlushAsync();

        Assert.Equal(1, client.Acknowledged);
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

    private static async Task DeliverDespiteAsync(Closing closing)
    {
        using var listener = new TcpListener(IPAddress.Loopback, 0);
        listener.Start();
        await using var client = new IngestClient(new ServerAddress("127.0.0.1", ((IPEndPoint)listener.LocalEndpoint).Port), Eager);
        await client.SendAsync(9, PayloadOf(9));
        byte[] received = new byte[Messages(9, 1).Length];

        // As many as it takes to find a refusal.
        int attempts = closing == Closing.AtOnceAndThenByChanceAfterHeader ? 6 : 4;
        for (int attempt = 0; attempt < attempts; attempt++)
        {
            using var closed = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
            if (closing == Closing.AfterFixedTime)
                await Task.Delay(200);
            else if (closing == Closing.AfterWholeMessage)
                await closed.ReadExactlyAsync(received);
            else if (closing == Closing.AtOnceAndThenByChanceAfterHeader && attempt >= 2)
                await closed.ReadExactlyAsync(received.AsMemory(0, IngestFrame.HeaderBytes));

            closed.Socket.Shutdown(SocketShutdown.Send);
            await closed.CopyToAsync(Stream.Null).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing | ConfigureAwaitOptions.ContinueOnCapturedContext);
        }

        using var served = new NetworkStream(await listener.AcceptSocketAsync().WaitAsync(Wait.Limit), ownsSocket: true);
        await served.ReadExactlyAsync(received);
        await served.WriteAsync(Ack(9, 0));
        await client.FlushAsync();

        Assert.Equal(Messages(9, 1), received);
    }
}
