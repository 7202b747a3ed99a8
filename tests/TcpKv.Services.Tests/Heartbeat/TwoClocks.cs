namespace TcpKv.Services.Tests.Heartbeat;

/// <summary>A fake time whose wall clock can be set without moving its monotonic one, as on a real machine.</summary>
internal sealed class TwoClocks : TimeProvider
{
    private long _ticks;

    public DateTimeOffset Wall { get; set; } = new(2030, 1, 2, 3, 4, 5, TimeSpan.Zero);

    public override long TimestampFrequency => TimeSpan.TicksPerSecond;

    public override long GetTimestamp() => _ticks;

    public override DateTimeOffset GetUtcNow() => Wall;

    public void Advance(TimeSpan time) => (_ticks, Wall) = (_ticks + time.Ticks, Wall + time);
}
