namespace TcpKv.Client;

/// <summary>
/// Finds out whether a server closes its connections because of one message's size. The protocol has no error frame,
/// but a server refuses a size as soon as it has the header, while one that is stopping, full or has a failed log
/// closes whatever it is sent. So the probe sends the header slowly, and no payload: a refusal is an orderly close that
/// comes just after the last byte, and not before. It must happen in a series of rounds at three different paces, which
/// rules out a peer that closes after some fixed time.
/// </summary>
internal sealed class SizeProbe
{
    private const int Paces = 3;
    private const int StepsToAnswer = 4;

    // The slowest series allows for a round trip of about a second.
    private const int MaxDoublings = 4;

    private static readonly TimeSpan FirstStep = TimeSpan.FromMilliseconds(15);

    private int _doublings;
    private int _refusals;
    private long _seriesBegun;

    /// <summary>False after a round that was cut short, perhaps by a time-out that only its slow pace can meet.</summary>
    public bool WantsAnotherRound => _doublings > 0 || _refusals > 0;

    // On a link with an unsteady delay, a long outage offers many chances for closes to fall just right.
    // So each doubling of the number of series asks for one more refusal, which keeps a false result as unlikely as at first.
    private long RefusalsNeeded => Paces + long.Log2(_seriesBegun);

    public void EndSeries() => (_doublings, _refusals) = (0, 0);

    /// <summary>Runs one round on a new connection. If that stays open, the whole header has been sent on it.</summary>
    /// <param name="stream">The connection.</param>
    /// <param name="header">The header of the message in doubt.</param>
    /// <param name="reading">Ends when the connection does, and succeeds if that was in order.</param>
    /// <param name="stop">Ends the round.</param>
    /// <returns>Whether it is now sure that the server refuses the message.</returns>
    public async Task<bool> IsRefusedAsync(Stream stream, ReadOnlyMemory<byte> header, Task reading, CancellationToken stop)
    {
        // A round that is cut short proves that the message is not the cause.
        (int doublings, int refusals) = (_doublings, _refusals);
        EndSeries();
        if (refusals == 0)
            _seriesBegun++;

        // Many short waits, since one long one could end before a stalled process had seen an early close.
        TimeSpan step = FirstStep * (1 << (doublings + (refusals % Paces)));
        for (int at = 0; at < header.Length; at++)
        {
            // The pause before the last byte is as long as the wait after it, so a peer that closes when idle does so too early to count.
            TimeSpan pause = at == header.Length - 1 ? StepsToAnswer * step : step;
            if (at > 0 && await EndsWithinAsync(reading, pause, stop).ConfigureAwait(false))
                return false;

            await stream.WriteAsync(header.Slice(at, 1), stop).ConfigureAwait(false);
        }

        bool isRefusal = await EndsWithinAsync(reading, StepsToAnswer * step, stop).ConfigureAwait(false) && reading.IsCompletedSuccessfully;
        if (isRefusal)
            (_doublings, _refusals) = (doublings, refusals + 1);
        else if (doublings < MaxDoublings)
            _doublings = doublings + 1;

        return _refusals == RefusalsNeeded;
    }

    private static async Task<bool> EndsWithinAsync(Task reading, TimeSpan time, CancellationToken stop)
    {
        await reading.WaitAsync(time, stop).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        stop.ThrowIfCancellationRequested();
        return reading.IsCompleted;
    }
}
