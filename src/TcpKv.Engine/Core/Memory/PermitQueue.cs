namespace TcpKv.Engine.Core;

/// <summary>
/// Lets a few connections grow at a time, so that memory goes to transfers that finish and not to many that can't.
/// There is a permit for each megabyte of room, one more so that there is always progress, and one for each transfer that
/// has turned out slow, so that the others can pass it. Any thread may call it.
/// </summary>
internal sealed class PermitQueue(BufferBudget budget)
{
    public const long BytesPerPermit = 1 << 20;

    /// <summary>Two seconds.</summary>
    public const int SweepsUntilSlow = 8;

    // The most extra permits that slow transfers make room for. A peer that makes progress can't be closed, so each extra permit may cost
    // a whole frame beyond the limit, and there are fewer near the ceiling. Once every permit is with a slow transfer, the others wait.
    private const int MaxExtraPermits = 8;

    private readonly Lock _gate = new();
    private readonly LinkedList<Permit> _granted = [];
    private readonly LinkedList<Permit> _waiting = [];
    private int _slow;
    private bool _isNewestNext;

    public int Waiting => _waiting.Count;

    /// <summary>The next <see cref="Balance"/> may grant it.</summary>
    public void Join(Permit permit)
    {
        if (permit.IsRequested) return;

        // Transfers that are half done go first, or they would keep their memory while others took the rest.
        lock (_gate) permit.Node = permit.WasRevoked ? _waiting.AddFirst(permit) : _waiting.AddLast(permit);
    }

    public void Leave(Permit permit)
    {
        if (!permit.IsRequested) return;

        lock (_gate)
        {
            permit.Node?.List!.Remove(permit.Node);
            if (permit.Age >= SweepsUntilSlow) _slow--;
            (permit.Node, permit.IsGranted, permit.Age) = (null, false, 0);
        }
    }

    public void Sweep()
    {
        lock (_gate) _slow = _granted.Count(permit => ++permit.Age >= SweepsUntilSlow);
        Balance();
    }

    /// <summary>Grants permits, or takes back the latest, to match the room that there is.</summary>
    public void Balance()
    {
        // Counts read without the lock may be out of date. The next sweep makes up for that.
        long spare = CountAllowed() - _granted.Count;
        if (spare == 0 || (spare > 0 && Waiting == 0)) return;

        lock (_gate)
        {
            // A connection that loses its permit queues again only once its peer makes progress, so that a stall still shows.
            long allowed = CountAllowed();
            while (_granted.Count > allowed && _granted.Last?.Value is { } latest)
            {
                latest.WasRevoked = true;
                Leave(latest);
                latest.Connection.Schedule();
            }

            // The oldest and the newest alternate: nobody starves, and a crowd that came first doesn't hold up a newcomer.
            while (_granted.Count < allowed && (_isNewestNext ? _waiting.Last : _waiting.First) is { } next)
            {
                _isNewestNext = !_isNewestNext;
                _waiting.Remove(next);
                _granted.AddLast(next);
                next.Value.IsGranted = true;
                next.Value.Connection.Schedule();
            }
        }
    }

    private long CountAllowed()
    {
        long used = budget.Used;
        double headroom = Math.Clamp((double)(budget.Ceiling - used) / (budget.Ceiling - budget.Limit), 0, 1);
        int extraPermits = Math.Min(_slow, (int)Math.Round(MaxExtraPermits * headroom));
        return 1 + extraPermits + Math.Max(0, budget.Limit - used) / BytesPerPermit;
    }
}
