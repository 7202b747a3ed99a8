namespace TcpKv.Client;

/// <summary>Settings for an <see cref="IngestClient"/>.</summary>
public sealed class IngestClientOptions : ConnectionOptions
{
    private const int MaxBytes = 256 << 20;

    /// <summary>
    /// Sending waits while this many bytes are unacknowledged, counting 12 for each message's header.
    /// The default is 8 MiB, and the most is 256 MiB.
    /// </summary>
    public int MaxWindowBytes { get; init => field = UpToMaxBytes(value, nameof(MaxWindowBytes)); } = 8 << 20;

    /// <summary>
    /// A larger payload is refused before it is sent. Give it the server's <c>MaxValueBytes</c>, since it takes a second
    /// or more to find out that the server refuses a message. The default is the server's default, 1 MiB.
    /// </summary>
    public int MaxPayloadBytes { get; init => field = UpToMaxBytes(value, nameof(MaxPayloadBytes)); } = 1 << 20;

    /// <summary>
    /// After this long with no acknowledgement, a waiting call throws and a silent connection is replaced.
    /// It must be longer than the server's <c>AckIntervalMs</c>. The default is 30 seconds.
    /// </summary>
    public TimeSpan AckTimeout { get; init => field = PositiveOrInfinite(value); } = TimeSpan.FromSeconds(30);

    /// <summary>How long disposing waits for the last acknowledgements. The default is 5 seconds.</summary>
    public TimeSpan CloseTimeout { get; init => field = PositiveOrInfinite(value); } = TimeSpan.FromSeconds(5);

    private static int UpToMaxBytes(int value, string option)
    {
        ArgumentOutOfRangeException.ThrowIfGreaterThan(value, MaxBytes, option);
        return Positive(value, option);
    }
}
