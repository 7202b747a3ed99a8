namespace TcpKv.Engine.Core;

/// <summary>Lets one message through every ten seconds, and counts the rest.</summary>
internal sealed class Throttle(TimeProvider time)
{
    private const int QuietSeconds = 10;

    private long _opensAt = long.MinValue;
    private long _skipped;

    public bool TryPass(out long skipped)
    {
        long now = time.GetTimestamp(), opensAt = Volatile.Read(ref _opensAt);
        bool passes = now >= opensAt
            && Interlocked.CompareExchange(ref _opensAt, now + QuietSeconds * time.TimestampFrequency, opensAt) == opensAt;
        skipped = passes ? Interlocked.Exchange(ref _skipped, 0) : Interlocked.Increment(ref _skipped);
        return passes;
    }
}
