namespace TcpKv.AspNetCore.Dispatching;

/// <summary>
/// What has been learnt of one kind of call: a route's, a path's, a port's or a connection's. The wall clock only raises
/// a suspicion, since a busy host stretches any call. Calls are then measured, and those that sleep or compute decide.
/// Threads share it without a lock: a lost update costs one call in the wrong place. Fast calls write nothing, but for the first.
/// </summary>
internal sealed class CallProfile
{
    public const int MeasuredCalls = 16;
    public const int CallsOfALongWatch = 256;
    public const int ShortestStay = 32;
    public const int LongestStay = 1024;

    private const int SuspicionsPerLongWatch = 8;
    private const long RelapseMs = 10_000;

    private int _measuredCallsLeft;
    private int _poolCallsLeft;
    private int _stay;
    private long _slowAt;
    private byte _suspicions;
    private bool _wasSlow;
    private bool _isMoved;

    public bool UsesPool => _poolCallsLeft > 0;

    public bool IsMeasured => _measuredCallsLeft > 0 || UsesPool;

    /// <summary>Whether any call of this kind has ended quickly. Until one has, it isn't tried on a loop during a burst of stuck calls.</summary>
    public bool HasBeenFast { get; set; }

    /// <summary>When the log last named it.</summary>
    public long? LoggedAt { get; set; }

    /// <summary>A call took long by the wall clock. Now and then the watch is long, to find one slow call among many fast ones.</summary>
    public void Suspect() => _measuredCallsLeft = ++_suspicions % SuspicionsPerLongWatch == 0 ? CallsOfALongWatch : MeasuredCalls;

    /// <summary>A call lost its loop, perhaps through no fault of its own. The next ones are measured where they hold nobody up.</summary>
    public void Quarantine()
    {
        _wasSlow = true;
        _poolCallsLeft = Math.Max(_poolCallsLeft, MeasuredCalls);
    }

    /// <summary>A measured call slept or computed. Returns whether that moved it to the pool, which takes two.</summary>
    public bool RecordSlow()
    {
        if (_wasSlow) return Move();

        _wasSlow = true;
        _measuredCallsLeft = CallsOfALongWatch;
        return false;
    }

    public void RecordFast()
    {
        if (UsesPool) _poolCallsLeft--;
        if (_measuredCallsLeft > 0) _measuredCallsLeft--;
        if (!IsMeasured) (_wasSlow, _isMoved) = (false, false);
    }

    /// <summary>Sends it to the pool until enough calls in a row have been fast. Returns whether that is news.</summary>
    private bool Move()
    {
        bool isNews = !_isMoved;
        long now = Environment.TickCount64;
        // One that is slow now and then must not go back and forth.
        if (isNews) _stay = _stay > 0 && now - _slowAt < RelapseMs ? Math.Min(2 * _stay, LongestStay) : ShortestStay;
        (_wasSlow, _isMoved, _slowAt, _poolCallsLeft) = (true, true, now, _stay);
        return isNews;
    }
}
