namespace TcpKv.Engine.Core;

/// <summary>
/// Lets a few connections grow at a time, so that memory goes to transfers that finish and not to many that can't.
/// There is a permit for each megabyte of room, and always one more, so there is always progress. Any thread may call it.
/// </summary>
internal sealed class PermitQueue(BufferBudget budget)
{
    public const long BytesPerPermit = 1 << 20;

    private readonly Lock _gate = new();
    private readonly LinkedList<Permit> _granted = [];
    private readonly LinkedList<Permit> _waiting = [];
    private bool _isNewestNext;

    public int Waiting => _waiting.Count;

    /// <summary>The next <see cref="Balance"/> may grant it.</summary>
    public void Join(Permit permit)
    {
        lock (_gate) _waiting.AddLast(permit.Node);
    }

    public void Leave(Permit permit)
    {
        lock (_gate)
        {
            permit.Node.List!.Remove(permit.Node);
            permit.IsGranted = false;
        }
    }

    /// <summary>Grants permits, or takes back the latest, to match the room that there is.</summary>
    public void Balance()
    {
        long allowed = 1 + Math.Max(0, budget.Limit - budget.Used) / BytesPerPermit;

        // Counts read without the lock may be out of date. The next sweep makes up for that.
        if (_granted.Count == allowed || (_granted.Count < allowed && Waiting == 0)) return;

        lock (_gate)
        {
            while (_granted.Count > allowed) Revoke(_granted.Last!.Value);

            // The oldest and the newest alternate: nobody starves, and a crowd that came first doesn't hold up a newcomer.
            while (_granted.Count < allowed && (_isNewestNext ? _waiting.Last : _waiting.First) is { } next)
            {
                _isNewestNext = !_isNewestNext;
                Grant(next.Value);
            }
        }
    }

    private void Grant(Permit permit)
    {
        _waiting.Remove(permit.Node);
        _granted.AddLast(permit.Node);
        permit.IsGranted = true;
        permit.Connection.Schedule();
    }

    private void Revoke(Permit permit)
    {
        _granted.Remove(permit.Node);
        _waiting.AddFirst(permit.Node);
        permit.IsGranted = false;
    }
}
