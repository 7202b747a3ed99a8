namespace TcpKv.Engine.Core;

/// <summary>
/// How long a socket stays open after its FIN, if the peer doesn't close first. A byte that arrives at a closed socket makes
/// the kernel reset it and drop the output that it holds. Three seconds cover a client that was still sending. An HTTP/2 client
/// sends all through a download, so under Kestrel the socket stays until the peer has had it all.
/// </summary>
internal static class Linger
{
    /// <summary>How long a peer that is owed output may take none of it.</summary>
    public const long StallTicks = 30 * TimeSpan.TicksPerSecond;

    private const long UsualTicks = 3 * TimeSpan.TicksPerSecond;
    private const long QuietTicks = 2 * TimeSpan.TicksPerSecond;
    private const long StallAtStopTicks = 5 * TimeSpan.TicksPerSecond;
    private const long CheckAtStopTicks = 50 * TimeSpan.TicksPerMillisecond;
    private const long LongestTicks = 5 * TimeSpan.TicksPerMinute;
    private const long SmallOutputBytes = 64 << 10;

    /// <summary>
    /// Where the system doesn't say what has been delivered, a stop would wait for every idle client. A client that has been sent
    /// only a few small replies can't be downloading.
    /// </summary>
    public static bool CanSkipAtStop(Delivery? delivery, long sentBytes) => delivery is null && sentBytes <= SmallOutputBytes;

    /// <summary>Starts the linger, once the FIN has been sent.</summary>
    public static void Begin(Connection connection, ref Deadlines deadlines)
    {
        deadlines.NoteActivity(connection.Now);
        deadlines.NoteSendProgress(connection.Now);
        deadlines.PhaseDue = connection.Now + (IsKestrelStopping(connection) ? 0 : UsualTicks);
    }

    /// <summary>Is called when the linger's time is up. Returns whether the socket must stay open for longer.</summary>
    public static bool TryExtend(Connection connection, ref Deadlines deadlines)
    {
        // What was written to a Unix socket is in the peer's own queue already.
        if (!connection.Server.Options.IsTransport || connection.Listener.IsUnixSocket) return false;

        long now = connection.Now, finAt = deadlines.SendProgressAt;
        bool isStopping = IsKestrelStopping(connection);
        bool hasPeerSent = deadlines.ActiveAt > finAt;
        if (now - finAt >= LongestTicks || !MayBeDownloading(connection.ReadDelivery(), now - deadlines.ActiveAt, hasPeerSent, isStopping))
            return false;

        deadlines.PhaseDue = now + (isStopping ? CheckAtStopTicks : QuietTicks);
        return true;
    }

    /// <param name="delivery">What the kernel knows of the output.</param>
    /// <param name="silentTicks">The time since the peer's last input, or since the FIN.</param>
    /// <param name="hasPeerSent">Whether the peer has sent anything since the FIN.</param>
    /// <param name="isStopping">A stop doesn't wait long for a silent peer: if it stays silent, the kernel delivers the rest by itself.</param>
    public static bool MayBeDownloading(Delivery? delivery, long silentTicks, bool hasPeerSent, bool isStopping)
    {
        long stallTicks = isStopping ? StallAtStopTicks : StallTicks;
        if (delivery is not { } known) return silentTicks < stallTicks;
        if (known.IsOutstanding && (known.TimeSincePeerRead.Ticks < stallTicks || (hasPeerSent && silentTicks < stallTicks))) return true;

        // The last megabytes may have been acknowledged, and still wait in the peer's own buffer.
        return known.AcknowledgedBytes > SmallOutputBytes && silentTicks < QuietTicks && (hasPeerSent || known.TimeSincePeerRead.Ticks < StallTicks);
    }

    private static bool IsKestrelStopping(Connection connection) => connection.Server.Options.IsTransport && !connection.Listener.IsAccepting;
}
