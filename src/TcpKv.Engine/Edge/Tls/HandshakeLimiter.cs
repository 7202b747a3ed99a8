namespace TcpKv.Engine.Edge.Tls;

/// <summary>
/// Bounds the handshakes that have begun, since the TLS library sets memory aside on the peer's word. The others wait,
/// and while any does, a handshake whose peer has stalled loses its permit. Any thread may call it.
/// </summary>
internal sealed class HandshakeLimiter(int permits, TimeProvider time) : IDisposable
{
    /// <summary>What a client may send before it has had an answer. A hello with a session ticket and post-quantum keys fits several times.</summary>
    public const int MaxHelloBytes = 32 * 1024;

    private const int WorstBytesPerHandshake = 400 * 1024;
    private const int FewestPermits = 16;

    private static readonly TimeSpan StallTime = TimeSpan.FromSeconds(2);
    private static readonly TimeSpan CheckPeriod = TimeSpan.FromMilliseconds(250);

    private readonly Lock _gate = new();
    private readonly LinkedList<HandshakePermit> _holders = [];
    private readonly LinkedList<HandshakePermit> _waiters = [];
    private ITimer? _stallCheck;
    private bool _newestIsNext;

    public static HandshakeFailure HelloTooLarge { get; } = new(HandshakeFault.HelloTooLarge, $"the client's hello is over {MaxHelloBytes} bytes");

    public static HandshakeFailure Stalled { get; } = new(HandshakeFault.Stalled, "the client kept its handshake waiting while memory for others was short");

    /// <summary>As many as fit in a quarter of the memory, at their worst.</summary>
    public static int PermitsFor(long availableBytes) => (int)Math.Clamp(availableBytes / 4 / WorstBytesPerHandshake, FewestPermits, int.MaxValue);

    /// <param name="onChange">Called, on any thread, if the permit is granted later, and if it is revoked.</param>
    public HandshakePermit Request(Action onChange)
    {
        var permit = new HandshakePermit(this, time, onChange);
        lock (_gate)
        {
            if (_holders.Count < permits)
            {
                Grant(permit);
                return permit;
            }
            _waiters.AddLast(permit.Node);
            _stallCheck ??= time.CreateTimer(_ => RevokeStalled(), null, CheckPeriod, CheckPeriod);
        }
        return permit;
    }

    public void Release(HandshakePermit permit)
    {
        HandshakePermit? next;
        lock (_gate)
        {
            permit.Node.List?.Remove(permit.Node);
            next = GrantNext();
        }
        next?.Notify();
    }

    public void Dispose()
    {
        lock (_gate) StopChecking();
    }

    private void RevokeStalled()
    {
        var changed = new List<HandshakePermit>();
        lock (_gate)
        {
            foreach (HandshakePermit stalled in _holders.Where(holder => holder.PeerTime >= StallTime).Take(_waiters.Count).ToList())
            {
                _holders.Remove(stalled.Node);
                stalled.IsRevoked = true;
                changed.AddRange(stalled, GrantNext()!);
            }
            if (_waiters.Count == 0) StopChecking();
        }
        changed.ForEach(permit => permit.Notify());
    }

    // Permits go to both ends of the queue in turn, so a newcomer needn't wait out a whole crowd that stalls, and nobody waits for ever.
    private HandshakePermit? GrantNext()
    {
        if (_holders.Count >= permits || _waiters.Count == 0) return null;

        _newestIsNext = !_newestIsNext;
        LinkedListNode<HandshakePermit> next = _newestIsNext ? _waiters.Last! : _waiters.First!;
        _waiters.Remove(next);
        Grant(next.Value);
        return next.Value;
    }

    private void Grant(HandshakePermit permit)
    {
        _holders.AddLast(permit.Node);
        permit.IsGranted = true;
    }

    private void StopChecking()
    {
        _stallCheck?.Dispose();
        _stallCheck = null;
    }
}
