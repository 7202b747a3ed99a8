namespace TcpKv.Engine.Async;

/// <summary>
/// Something that takes a session's input in place of its framing for a time. The connection's own thread makes these
/// calls, and no frame is read until <see cref="IsDone"/>.
/// </summary>
internal abstract class InputOperation
{
    public bool IsDone { get; protected set; }

    /// <summary>Whether it can do nothing until the peer sends more.</summary>
    public abstract bool WaitsForPeer { get; }

    /// <summary>Returns the bytes used, as <see cref="FrameHandler.OnReceive"/> does.</summary>
    public abstract int Receive(ReadOnlySpan<byte> input, in Outbox outbox);

    /// <summary>The connection was woken.</summary>
    public virtual void Wake() { }

    /// <summary>No more input will come.</summary>
    public abstract void End(CloseReason? reason);
}

/// <summary>It closes nothing and isn't logged when a handler lets it pass, since the connection is closing already.</summary>
internal sealed class InputEndedException(CloseReason? reason)
    : OperationCanceledException($"The connection's input has ended: {reason}.");
