namespace TcpKv.Storage.Log;

/// <summary>What a sender is told by the log.</summary>
/// <param name="OnDisk">How far its messages are on the disk, and so may be acknowledged.</param>
/// <param name="IsWaiting">Whether its last run is still waiting for room, so that it must append no more.</param>
/// <param name="HasFailed">Whether the log has failed, so that no more of its messages will reach the disk.</param>
internal readonly record struct SenderStatus(StreamPosition OnDisk, bool IsWaiting, bool HasFailed);

/// <summary>A connection, as <see cref="CommitQueue"/> knows it. The queue's lock guards all that changes.</summary>
/// <param name="address">From <see cref="LogRecord.EncodeSender"/>.</param>
/// <param name="wake">Called on the log's thread, outside the lock, when the sender's status has changed.</param>
internal sealed class LogSender(byte[] address, Action wake)
{
    public byte[] Address { get; } = address;

    public Action Wake { get; } = wake;

    /// <summary>The end of the sender's messages in the batch being filled, or in earlier ones.</summary>
    public StreamPosition Queued { get; set; }

    /// <summary>The end of the sender's messages in the batch being written, or in earlier ones.</summary>
    public StreamPosition Writing { get; set; }

    public StreamPosition OnDisk { get; set; }

    /// <summary>Its node in the queue of senders that wait for room.</summary>
    public LinkedListNode<WaitingRun>? Waiting { get; set; }
}

/// <summary>A run of messages that found the batch full, copied into a pooled array.</summary>
internal readonly record struct WaitingRun(LogSender Sender, ArraySegment<byte> Messages, StreamPosition End, DateTime ReceivedAt);
