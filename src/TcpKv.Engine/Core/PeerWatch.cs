namespace TcpKv.Engine.Core;

/// <summary>Asks the kernel about a peer, at the times when no operation on the socket would bring the news.</summary>
internal static class PeerWatch
{
    /// <summary>Only a read reports a reset, so a connection that isn't reading asks this often.</summary>
    public const long WhileNotReadingTicks = 900 * TimeSpan.TicksPerMillisecond;

    private const long WhileUnconfirmedTicks = 10 * TimeSpan.TicksPerSecond;

    /// <summary>
    /// Keep-alive doesn't run while output is unacknowledged, and Linux then tries for a quarter of an hour.
    /// <c>TCP_USER_TIMEOUT</c> would shorten that, but it also closes a live peer that has stopped reading.
    /// </summary>
    public static void NoteOutput(ref Deadlines deadlines, long now)
    {
        if (deadlines.HasUnconfirmedOutput) return;

        deadlines.HasUnconfirmedOutput = true;
        deadlines.CheckBy(now + Delivery.DeadPeerTimeout.Ticks);
    }

    /// <summary>Aborts a connection whose peer has gone. Returns whether the peer is still sending, has finished, or is lost.</summary>
    public static PeerState Check(Connection connection, ref Deadlines deadlines, bool isSending)
    {
        deadlines.EndCheck();
        PeerState peer = connection.WantsInput ? PeerState.Open : connection.ReadPeerState();
        Delivery? delivery = isSending || deadlines.HasUnconfirmedOutput ? connection.ReadDelivery() : null;

        // On TCP that is a reset whose error somebody else has read. On a Unix socket, one that only closed may
        // have left requests behind that are still to be served.
        // After a half-close of ours, the peer's FIN alone makes the socket look closed.
        bool hasLeft = peer == PeerState.Closed && !connection.IsHalfClosed && (!connection.Listener.IsUnixSocket || connection.IsInputSpent);
        if (peer == PeerState.Reset || hasLeft || delivery is { HasPeerVanished: true })
        {
            connection.Abort(CloseReason.ConnectionLost);
            return PeerState.Reset;
        }

        deadlines.HasUnconfirmedOutput = delivery is { IsOutstanding: true };
        if (deadlines.HasUnconfirmedOutput) deadlines.CheckBy(connection.Now + WhileUnconfirmedTicks);
        connection.Limiter.CheckProgress(delivery);
        return peer == PeerState.Open ? PeerState.Open : PeerState.Finished;
    }
}
