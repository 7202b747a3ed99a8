using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Tests.Core;

/// <summary>When a socket under Kestrel stays open after its FIN.</summary>
public sealed class LingerTests
{
    [Theory]
    [InlineData(false, 29, 29, false, true)]
    [InlineData(false, 31, 31, false, false)]
    [InlineData(true, 4, 4, false, true)]
    [InlineData(true, 6, 0, false, false)]
    [InlineData(true, 60, 4, true, true)]
    [InlineData(true, 60, 6, true, false)]
    public void Output_that_the_kernel_holds_is_waited_for_while_the_peer_reads_or_talks(
        bool isStopping, int secondsSinceRead, int silentSeconds, bool hasPeerSent, bool stays)
    {
        var delivery = new Delivery(IsOutstanding: true, HasPeerVanished: false, AcknowledgedBytes: 1000, TimeSpan.FromSeconds(secondsSinceRead));
        Assert.Equal(stays, Linger.MayBeDownloading(delivery, silentSeconds * TimeSpan.TicksPerSecond, hasPeerSent, isStopping));
    }

    [Theory]
    [InlineData(1000, false)]
    [InlineData(1_000_000, true)]
    public void A_stop_waits_for_an_idle_peer_only_if_a_download_may_be_in_its_buffer(long acknowledgedBytes, bool stays)
    {
        var delivery = new Delivery(IsOutstanding: false, HasPeerVanished: false, acknowledgedBytes, TimeSpan.FromSeconds(1));
        Assert.Equal(stays, Linger.MayBeDownloading(delivery, silentTicks: 0, hasPeerSent: false, isStopping: true));
    }

    [Theory]
    [InlineData(4, true)]
    [InlineData(6, false)]
    public void Where_the_system_does_not_tell_a_stop_waits_for_a_peer_that_talks(int silentSeconds, bool stays) =>
        Assert.Equal(stays, Linger.MayBeDownloading(null, silentSeconds * TimeSpan.TicksPerSecond, hasPeerSent: true, isStopping: true));

    [Theory]
    [InlineData(1000, true)]
    [InlineData(1_000_000, false)]
    public void Where_the_system_does_not_tell_a_stop_does_not_wait_after_small_replies(long sentBytes, bool skips) =>
        Assert.Equal(skips, Linger.CanSkipAtStop(delivery: null, sentBytes));

    [Fact]
    public void Zeros_from_the_system_mean_unknown() => Assert.False(default(TcpInfo).IsFilledIn);
}
