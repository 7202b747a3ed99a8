using TcpKv.Engine;
using TcpKv.Storage.Log;
using TcpKv.Wire;

namespace TcpKv.Services.Ingest;

/// <summary>Ingest with a log: a message is acknowledged once the log's thread reports it on disk.</summary>
internal sealed class LoggingHandler(IngestSettings settings, CommitQueue queue) : IngestHandler(settings)
{
    /// <summary>With an acknowledgement per message, reading pauses while this many ids wait for the disk.</summary>
    public const int MaxWaitingIds = 16 * 1024;

    private const int MaxIdleIdCapacity = 64;

    private LogSender? _sender;
    private Queue<ulong>? _waitingIds;

    private bool HasTooManyIds => _waitingIds is { Count: >= MaxWaitingIds };

    public override void OnConnect(ref Outbox outbox)
    {
        ConnectionHandle connection = outbox.Connection;
        _sender = new LogSender(LogRecord.EncodeSender(connection.RemoteEndPoint), connection.Wake);
        if (!queue.TryJoin(_sender))
            outbox.Close();
    }

    public override void OnWake(ref Outbox outbox)
    {
        SenderStatus status = queue.StatusOf(_sender!);
        MarkSafe(status.OnDisk);
        AcknowledgeWaitingIds(keep: Received.Count - status.OnDisk.Count, ref outbox);
        if (status.HasFailed)
        {
            _waitingIds = null;
            AbandonUnsafe();
            outbox.Close();
        }
        else if (!status.IsWaiting && !HasTooManyIds)
        {
            outbox.ResumeInput();
        }

        SendDueAck(ref outbox);
    }

    public override void OnClose(CloseInfo info)
    {
        if (_sender is not null)
            queue.Leave(_sender);
    }

    protected override void Accept(ReadOnlySpan<byte> messages, ref Outbox outbox)
    {
        for (ReadOnlySpan<byte> rest = messages; AcksEachMessage && !rest.IsEmpty;)
        {
            rest = rest[IngestFrame.ParseMessage(rest, out ulong id, out _)..];
            (_waitingIds ??= []).Enqueue(id);
        }

        if (!queue.Append(_sender!, messages, Received) || HasTooManyIds)
            outbox.PauseInput();
    }

    private void AcknowledgeWaitingIds(long keep, ref Outbox outbox)
    {
        while (_waitingIds?.Count > keep)
            AcknowledgeOne(_waitingIds.Dequeue(), ref outbox);

        if (_waitingIds is { Count: 0, Capacity: > MaxIdleIdCapacity })
            _waitingIds = null;
    }
}
