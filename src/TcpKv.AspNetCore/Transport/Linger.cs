using TcpKv.Engine;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;

namespace TcpKv.AspNetCore.Transport;

/// <summary>
/// The end of an orderly close. A byte that arrives at a closed socket makes the kernel reset it and drop the output that
/// it holds, and an HTTP/2 client sends some all through a download. So the socket stays open until the peer has had it all.
/// </summary>
internal sealed class Linger
{
    private const long SmallOutputBytes = 64 << 10;

    private static readonly TimeSpan DelayedAck = TimeSpan.FromMilliseconds(50);
    private static readonly TimeSpan Quiet = TimeSpan.FromSeconds(2);
    private static readonly TimeSpan Stall = TimeSpan.FromSeconds(30);
    private static readonly TimeSpan Longest = TimeSpan.FromMinutes(5);
    private static readonly Linger Over = new();

    private TimeSpan _endsAt;
    private bool _hasHadInput;

    /// <summary>The socket has taken all the output.</summary>
    public static Linger Begin(ref Outbox outbox, bool isStopping)
    {
        Connection core = outbox.Core;
        if (outbox.CloseReason == CloseReason.PeerClosed || (isStopping && !MayBeDownloading(core.Probe.ReadDelivery())))
        {
            End(ref outbox);
            return Over;
        }
        if (!Libc.IsSupportedLinux)
        {
            outbox.OwesReplies = false;
            outbox.Close();
            return Over;
        }

        LinuxSocket.ShutdownSend((int)core.SocketHandle);
        outbox.SetTimer(isStopping ? NextCheck(core.Probe.ReadDelivery()) : Quiet);
        return new Linger { _endsAt = outbox.Now + Longest };
    }

    public static void BoundSend(ref Outbox outbox) => outbox.Connection.OwnTimeouts = outbox.Core.Timeouts with { SendTicks = Stall.Ticks };

    public static void End(ref Outbox outbox)
    {
        outbox.OwesReplies = false;
        outbox.CloseWithoutLinger();
    }

    public void NoteInput() => _hasHadInput = true;

    public void OnTimer(ref Outbox outbox)
    {
        Delivery? delivery = outbox.Core.Probe.ReadDelivery();
        bool isArriving = delivery is { IsOutstanding: true } && delivery.Value.TimeSincePeerRead < Stall;
        // The last megabytes may have been acknowledged, and still wait in the peer's own buffer.
        bool isBeingRead = _hasHadInput && delivery is { AcknowledgedBytes: > SmallOutputBytes };
        _hasHadInput = false;
        if ((isArriving || isBeingRead) && outbox.Now < _endsAt) outbox.SetTimer(NextCheck(delivery));
        else End(ref outbox);
    }

    // A small reply that has just left needs only its acknowledgement.
    private static TimeSpan NextCheck(Delivery? delivery) =>
        delivery is { AcknowledgedBytes: <= SmallOutputBytes } known && known.TimeSincePeerRead < Quiet ? DelayedAck : Quiet;

    // A stop doesn't wait for idle clients to notice it.
    private static bool MayBeDownloading(Delivery? delivery) =>
        delivery is { } known && (known.IsOutstanding || (known.AcknowledgedBytes > SmallOutputBytes && known.TimeSincePeerRead < Stall));
}
