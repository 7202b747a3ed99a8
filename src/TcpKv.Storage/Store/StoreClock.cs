namespace TcpKv.Storage.Store;

/// <summary>The time by which keys expire. It is monotonic, so setting the wall clock expires nothing.</summary>
internal readonly struct StoreClock(TimeProvider time)
{
    private readonly long _start = time.GetTimestamp();

    /// <summary><see cref="TimeSpan"/> ticks since the store was made.</summary>
    public long Now => time.GetElapsedTime(_start).Ticks;
}
