namespace TcpKv.Engine;

/// <summary>Settings for one port, which depend on the protocol that it speaks.</summary>
public sealed record ListenerOptions
{
    /// <summary>What the log calls this port.</summary>
    public string Name { get; init; } = "TCP";

    /// <summary>The longest frame that the engine gathers for a handler that keeps asking for more. Past it, the connection closes.</summary>
    public int MaxFrameBytes { get; init; } = 4 << 20;

    /// <summary>
    /// How many tasks given to <see cref="Outbox.WriteWhenReady"/> may be waiting before reading pauses.
    /// 1 runs a connection's requests one after another.
    /// </summary>
    public int MaxPendingReplies { get; init; } = 256;

    /// <summary>How many bytes from <see cref="ConnectionHandle.TrySend"/> may wait for a slow peer before it is disconnected.</summary>
    public int MaxPushBytes { get; init; } = 4 << 20;

    /// <summary>
    /// Says that connections here carry one request and close. A loop then serves the ones that it accepts,
    /// since handing one to another thread would cost more than serving it.
    /// </summary>
    public bool ShortLived { get; init; }

    /// <summary>
    /// Caps the unsent bytes that the kernel queues for a connection, on Linux. A protocol that interleaves replies sets
    /// it, so that a small reply doesn't wait behind megabytes of a large one.
    /// </summary>
    public int? KernelSendQueueBytes { get; init; }

    /// <summary>Makes the port speak TLS.</summary>
    public TlsOptions? Tls { get; init; }

    /// <summary>Connections begin in plain text, and keep <see cref="Tls"/> for <see cref="Session.StartTlsAsync"/>.</summary>
    public bool DeferTls { get; init; }

    /// <summary>In place of <see cref="TcpServerOptions.TrustedProxies"/>. Empty trusts nobody.</summary>
    public string? TrustedProxies { get; init; }

    /// <summary>In place of <see cref="TcpServerOptions.MaxConnectionsPerAddress"/>, counting this port's connections alone. 0 is no limit.</summary>
    public int? MaxConnectionsPerAddress { get; init; }

    /// <summary>In place of <see cref="TcpServerOptions.IdleTimeoutSeconds"/>.</summary>
    public double? IdleTimeoutSeconds { get; init; }

    /// <summary>In place of <see cref="TcpServerOptions.FrameTimeoutSeconds"/>.</summary>
    public double? FrameTimeoutSeconds { get; init; }

    /// <summary>In place of <see cref="TcpServerOptions.SendTimeoutSeconds"/>.</summary>
    public double? SendTimeoutSeconds { get; init; }

    /// <summary>In place of <see cref="TcpServerOptions.FinishTimeoutSeconds"/>.</summary>
    public double? FinishTimeoutSeconds { get; init; }

    /// <summary>In place of <see cref="TcpServerOptions.HandshakeTimeoutSeconds"/>.</summary>
    public double? HandshakeTimeoutSeconds { get; init; }

    /// <summary>Lets a push go ahead of replies that <see cref="Outbox.WriteWhenReady"/> still waits for.</summary>
    public bool PushesOvertakePendingReplies { get; init; }

    /// <summary>A group that each connection joins before its handler is made, so that the open ones can be listed.</summary>
    public ConnectionGroup? Group { get; init; }

    internal void Validate()
    {
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(MaxFrameBytes);
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(MaxPendingReplies);
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(MaxPushBytes);
        ArgumentOutOfRangeException.ThrowIfNegativeOrZero(KernelSendQueueBytes ?? 1, nameof(KernelSendQueueBytes));
        OptionRule.Require(MaxConnectionsPerAddress is null or >= 0, nameof(MaxConnectionsPerAddress), "at least 1, or 0 for no limit");
        OptionRange.Seconds.Require(IdleTimeoutSeconds);
        OptionRange.Seconds.Require(FrameTimeoutSeconds);
        OptionRange.Seconds.Require(SendTimeoutSeconds);
        OptionRange.Seconds.Require(FinishTimeoutSeconds);
        OptionRange.Seconds.Require(HandshakeTimeoutSeconds);
        Edge.Proxy.TrustedProxies.Parse(TrustedProxies);
        Tls?.Validate();
    }
}
