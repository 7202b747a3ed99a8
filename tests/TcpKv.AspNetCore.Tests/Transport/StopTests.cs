using Microsoft.AspNetCore.Connections.Features;
using Microsoft.AspNetCore.Http.Features;

namespace TcpKv.AspNetCore.Tests.Transport;

/// <summary>A stop that comes while the kernel still holds a reply.</summary>
public sealed class StopTests
{
    [Theory, EveryTransport(Reference = false)]
    public void A_stop_waits_for_a_download_that_the_kernel_still_holds_while_its_client_talks(string transport)
    {
        byte[] download = Samples.Bytes(300_000);
        using var ends = new BothEnds(transport);
        Task stopped = StopWhileTheKernelHolds(download, ends);

        // A stop that didn't wait would have closed the socket by now, and the client's next bytes would reset it.
        Thread.Sleep(300);
        Assert.False(stopped.IsCompleted);
        foreach (byte[] part in download.Chunk(10_000))
        {
            ends.Client.Send("more, please");
            Assert.Equal(part, ends.Client.Receive(part.Length));
        }
        ends.Client.Dispose();
        stopped.Done();
    }

    [LoopFact]
    public void A_client_that_does_not_read_its_reply_holds_up_no_stop_and_still_gets_it()
    {
        byte[] download = Samples.Bytes(300_000);
        using var ends = new BothEnds("Auto");
        Task stopped = StopWhileTheKernelHolds(download, ends);

        // The host's own time-out is 30 s.
        stopped.WaitAsync(TimeSpan.FromSeconds(20)).Done();
        Assert.Equal(download, ends.Client.ReceiveToEnd());
    }

    private static Task StopWhileTheKernelHolds(byte[] download, BothEnds ends)
    {
        ends.Connection.Features.GetRequiredFeature<IConnectionSocketFeature>().Socket.SendBufferSize = 200_000;
        ends.Output.WriteAsync(download).Done();
        CancellationToken asked = ends.Connection.Features.GetRequiredFeature<IConnectionLifetimeNotificationFeature>().ConnectionClosedRequested;
        Task stopped = ends.App.StopAsync();
        asked.Done();
        ends.Return();
        ends.Connection.ConnectionClosed.Done();
        Assert.True(ends.Client.Socket.Available < download.Length, "The client's buffer has taken the whole download.");
        return stopped;
    }
}
