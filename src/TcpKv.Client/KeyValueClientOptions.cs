namespace TcpKv.Client;

/// <summary>Settings for a <see cref="CoTcpClient"/> or a <see cref="KvClient"/>.</summary>
public sealed class KeyValueClientOptions : ConnectionOptions
{
    /// <summary>
    /// How long a call may take, connecting included, or <see cref="System.Threading.Timeout.InfiniteTimeSpan"/>.
    /// The default is 5 seconds. A cancellation token shortens it for one call.
    /// </summary>
    public TimeSpan Timeout { get; init => field = PositiveOrInfinite(value); } = TimeSpan.FromSeconds(5);

    /// <summary>
    /// How many calls may wait for one server; more fail at once with <see cref="TcpKvBusyException"/>. A cancelled or
    /// timed-out call counts until its reply has come. The default is 250,000.
    /// </summary>
    public int MaxCallsInFlight { get; init => field = Positive(value); } = 250_000;

    /// <summary>The largest value that a <see cref="CoTcpClient"/> accepts from a server. The default is 256 MiB, the most that a server can hold.</summary>
    public int MaxValueBytes { get; init => field = Positive(value); } = 256 << 20;

    internal TimeProvider Time { get; init; } = TimeProvider.System;

    /// <summary>Tests make it small, so that ids wrap around within a few calls.</summary>
    internal uint IdMask { get; init; } = uint.MaxValue;
}
