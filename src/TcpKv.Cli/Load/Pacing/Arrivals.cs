namespace TcpKv.Cli.Load;

/// <summary>
/// When one thread's requests fall due under a fixed rate, which a slow server can't change. Only the next time is kept,
/// so a backlog takes no memory however far the server falls behind.
/// </summary>
/// <param name="rate">This thread's share, in requests a second.</param>
/// <param name="offset">How long after a slice's start the first is due, so that threads don't send together.</param>
/// <param name="random">Makes the gaps those of independent clients, a Poisson process. Without it they are even.</param>
internal sealed class Arrivals(double rate, long offset, Random? random)
{
    /// <summary>A long backlog is put into the histogram in this many steps.</summary>
    private const int BacklogSteps = 1000;

    private readonly double _meanGap = Clock.Second / rate;
    private long _firstDueAt;
    private double _meanGapsPassed;
    private long _dueUntil;

    public long NextDueAt => _firstDueAt + (long)(_meanGapsPassed * _meanGap);

    public bool HasDue => NextDueAt <= _dueUntil;

    public void Start(long now) => (_firstDueAt, _meanGapsPassed, _dueUntil) = (now + offset, 0, long.MinValue);

    public void AdvanceTo(long now) => _dueUntil = Math.Max(_dueUntil, now);

    /// <summary>Gives when the oldest unsent request was due.</summary>
    public long Take()
    {
        long dueAt = NextDueAt;
        _meanGapsPassed += random is null ? 1 : -Math.Log(1 - random.NextDouble());
        return dueAt;
    }

    /// <summary>Counts the requests that are due and will never be sent, at their mean spacing.</summary>
    public void MissBacklog(long now, Tally tally)
    {
        long backlog = HasDue ? (long)((_dueUntil - NextDueAt) / _meanGap) + 1 : 0;
        for (long step = (backlog / BacklogSteps) + 1; backlog > 0; backlog -= step)
        {
            tally.Miss(NextDueAt, now, Math.Min(step, backlog));
            _meanGapsPassed += step;
        }
    }
}
