using System.Text;
using TcpKv.Engine;
using TcpKv.Services.Heartbeat;
using static TcpKv.Services.Tests.Heartbeat.HeartbeatRequests;

namespace TcpKv.Services.Tests.Heartbeat;

public class HeartbeatHandlerTests
{
    private static readonly TimeSpan FrameTimeout = TimeSpan.FromSeconds(new TcpServerOptions().FrameTimeoutSeconds);

    private readonly TwoClocks _time = new();

    [Theory]
    [InlineData("\r\n", false)]
    [InlineData("Content-Length: 0\r\n\r\n", false)]
    [InlineData("\r\n\r\n", true)]
    [InlineData("Content-Length: 1\r\n\r\nx", true)]
    [InlineData("Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n", true)]
    [InlineData("Device-Id: other\r\n\r\n", true)]
    public void Only_a_204_to_a_request_with_no_body_and_nothing_after_it_skips_the_linger(string ending, bool lingers)
    {
        TestConnection connection = Connect(keepAlive: false);
        Send(connection, Beat + ending);

        Assert.True(connection.HasEnded);
        Assert.Equal(lingers, !connection.IsClosed);
    }

    [Theory]
    [InlineData(Beat, "X: y\r\n")]
    [InlineData(Beat + "Content-Length: 100\r\n\r\n", "x")]
    [InlineData(Chunked, "1\r\nx\r\n")]
    [InlineData("\r\n\r\n\r\n", "\r\n")]
    public void The_frame_time_out_covers_the_whole_request_however_steadily_it_drips(string start, string drip)
    {
        TestConnection connection = Connect(keepAlive: true);
        Send(connection, start);
        for (int step = 0; step < 3; step++)
        {
            connection.Wait(FrameTimeout / 4);
            Send(connection, drip);
        }

        Assert.Null(connection.CloseReason);
        connection.Wait((FrameTimeout / 4) + TimeSpan.FromSeconds(1));
        Assert.Equal(CloseReason.FrameTimeout, connection.CloseReason);
    }

    [Fact]
    public void A_stray_line_end_after_a_body_starts_no_time_out()
    {
        TestConnection connection = Connect(keepAlive: true);
        Send(connection, Beat + "Content-Length: 2\r\n\r\n");
        Send(connection, "{}\r\n");
        connection.Wait(10 * FrameTimeout);

        Assert.StartsWith("HTTP/1.1 204", Send(connection, Beat + "\r\n"), StringComparison.Ordinal);
    }

    [Fact]
    public void The_date_follows_the_wall_clock_both_ways()
    {
        TestConnection connection = Connect(keepAlive: true);
        foreach ((double seconds, string expected) in ((double, string)[])[(0.9, "03:04:05"), (0.1, "03:04:06"), (-3600, "02:04:06")])
        {
            _time.Wall += TimeSpan.FromSeconds(seconds);
            Assert.Equal($"HTTP/1.1 204 No Content\r\nDate: Wed, 02 Jan 2030 {expected} GMT\r\n\r\n", Send(connection, Beat + "\r\n"));
        }
    }

    [Fact]
    public void A_prefetch_of_any_part_of_a_request_changes_no_reply()
    {
        byte[] request = Encoding.ASCII.GetBytes(Beat + "\r\n");
        TestConnection connection = Connect(keepAlive: true);
        for (int cut = 0; cut <= request.Length; cut++)
        {
            connection.Prefetch(request.AsSpan(0, cut));
            connection.Prefetch(request.AsSpan(cut));
        }

        Assert.Equal(Connect(keepAlive: true).Receive(request), connection.Receive(request));
        Assert.Null(connection.Failure);
    }

    [Fact]
    public void A_known_devices_heartbeats_allocate_nothing()
    {
        byte[] requests = Encoding.ASCII.GetBytes(string.Concat(Enumerable.Repeat(Beat + "Connection: keep-alive\r\nContent-Length: 2\r\n\r\n{}", 1000)));
        TestConnection connection = Connect(keepAlive: true);

        long allocatedBytes = Allocations.BesideOutput(() => connection.Receive(requests));

        // The smallest object takes 24 bytes, so this is far less than one for each request.
        Assert.True(allocatedBytes < 1000, $"1,000 requests allocated {allocatedBytes} bytes.");
        Assert.Equal(1000, connection.Receive(requests).AsSpan().Count("HTTP/1.1 204"u8));
    }

    private static string Send(TestConnection connection, string text) => Encoding.ASCII.GetString(connection.Receive(Encoding.ASCII.GetBytes(text)));

    private TestConnection Connect(bool keepAlive) => new(new HeartbeatHandler(
        new HeartbeatContext(new DeviceTable(10, TimeSpan.FromSeconds(90), _time), new HeartbeatReplies(_time), _ => { }, keepAlive, MaxHeadBytes)));
}
