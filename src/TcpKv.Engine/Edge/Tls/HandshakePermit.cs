namespace TcpKv.Engine.Edge.Tls;

/// <summary>One handshake's claim on a <see cref="HandshakeLimiter"/>. Dispose it when the handshake ends, granted or not.</summary>
internal sealed class HandshakePermit : IDisposable
{
    private readonly HandshakeLimiter _limiter;
    private readonly TimeProvider _time;
    private readonly Action _onChange;
    private readonly Lock _gate = new();
    private volatile bool _isGranted;
    private volatile bool _isRevoked;
    private TimeSpan _earlierPeerTime;
    private long? _awaitingPeerSince;

    public HandshakePermit(HandshakeLimiter limiter, TimeProvider time, Action onChange)
    {
        (_limiter, _time, _onChange) = (limiter, time, onChange);
        Node = new LinkedListNode<HandshakePermit>(this);
    }

    public LinkedListNode<HandshakePermit> Node { get; }

    public bool IsGranted
    {
        get => _isGranted;
        set => _isGranted = value;
    }

    /// <summary>The holder must end its handshake.</summary>
    public bool IsRevoked
    {
        get => _isRevoked;
        set => _isRevoked = value;
    }

    /// <summary>How long the handshake has waited for its peer in all, so that dripping bytes gains nothing. Zero while the server has work to do.</summary>
    public TimeSpan PeerTime
    {
        get
        {
            lock (_gate) return _awaitingPeerSince is { } since ? _earlierPeerTime + _time.GetElapsedTime(since) : TimeSpan.Zero;
        }
    }

    public void AwaitPeer()
    {
        lock (_gate) _awaitingPeerSince ??= _time.GetTimestamp();
    }

    public void AwaitServer()
    {
        lock (_gate)
        {
            if (_awaitingPeerSince is { } since) _earlierPeerTime += _time.GetElapsedTime(since);
            _awaitingPeerSince = null;
        }
    }

    public void Notify() => _onChange();

    public void Dispose() => _limiter.Release(this);
}
