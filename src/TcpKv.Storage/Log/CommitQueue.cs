using System.Buffers;

namespace TcpKv.Storage.Log;

/// <summary>
/// Carries messages from the connections to the log's thread. Connections fill one batch while the thread writes the
/// other. A run is the whole messages of one receive. One that finds no room is queued, and its
/// sender stops reading, so memory is bounded by the two batches and one run per connection.
/// The lock is never held across a call to the disk.
/// </summary>
/// <param name="batchBytes">The size of each batch.</param>
/// <param name="signalWork">Called when an empty batch gets its first record.</param>
internal sealed class CommitQueue(int batchBytes, Action signalWork)
{
    private readonly Lock _lock = new();
    private readonly HashSet<LogSender> _senders = [];
    private readonly LinkedList<WaitingRun> _waiting = [];
    private readonly List<LogSender> _admitted = [];
    private CommitBatch _filling = new(batchBytes);
    private CommitBatch _writing = new(batchBytes);
    private bool _hasFailed;

    /// <summary>Returns false if the log has failed.</summary>
    public bool TryJoin(LogSender sender)
    {
        lock (_lock)
        {
            return !_hasFailed && _senders.Add(sender);
        }
    }

    /// <summary>Drops the sender's waiting run, so that senders who come and go can't make the queue grow.</summary>
    public void Leave(LogSender sender)
    {
        lock (_lock)
        {
            _senders.Remove(sender);
            RemoveWaitingRun(sender);
        }
    }

    /// <summary>Takes a run of whole messages. If it returns false, the sender must not append again while its status says that it is waiting.</summary>
    public bool Append(LogSender sender, ReadOnlySpan<byte> messages, StreamPosition end)
    {
        DateTime now = DateTime.UtcNow;
        bool wasEmpty;
        lock (_lock)
        {
            if (_hasFailed)
            {
                return false;
            }

            // No run overtakes the waiting ones, even if it would fit, because small runs would then starve a large one.
            if (_waiting.Count > 0 || !_filling.HasRoomFor(messages.Length))
            {
                var copy = new ArraySegment<byte>(ArrayPool<byte>.Shared.Rent(messages.Length), 0, messages.Length);
                messages.CopyTo(copy);
                sender.Waiting = _waiting.AddLast(new WaitingRun(sender, copy, end, now));
                return false;
            }

            wasEmpty = _filling.IsEmpty;
            Add(sender, messages, end, now);
        }

        if (wasEmpty)
        {
            signalWork();
        }

        return true;
    }

    public SenderStatus StatusOf(LogSender sender)
    {
        lock (_lock)
        {
            return new SenderStatus(sender.OnDisk, sender.Waiting is not null, _hasFailed);
        }
    }

    /// <summary>Log thread: takes what has gathered, if anything, and moves waiting runs into the other batch.</summary>
    public CommitBatch? TakeBatch()
    {
        lock (_lock)
        {
            if (_filling.IsEmpty)
            {
                return null;
            }

            (_filling, _writing) = (_writing, _filling);
            _writing.Senders.ForEach(static sender => sender.Writing = sender.Queued);
            while (_waiting.First?.Value is { } run && _filling.HasRoomFor(run.Messages.Count))
            {
                Add(run.Sender, run.Messages, run.End, run.ReceivedAt);
                RemoveWaitingRun(run.Sender);
                _admitted.Add(run.Sender);
            }
        }

        Wake(_admitted);
        _admitted.Clear();
        return _writing;
    }

    /// <summary>Log thread: the batch last taken is on the disk.</summary>
    public void CompleteBatch()
    {
        lock (_lock)
        {
            _writing.Senders.ForEach(static sender => sender.OnDisk = sender.Writing);
        }

        Wake(_writing.Senders);
        _writing.Clear();
    }

    /// <summary>Log thread: drops all that is not on the disk, and tells every sender. There is no way back.</summary>
    public void Fail()
    {
        List<LogSender> senders;
        lock (_lock)
        {
            _hasFailed = true;
            _filling.Clear();
            senders = [.. _senders];
            senders.ForEach(RemoveWaitingRun);
        }

        Wake(senders);
    }

    private static void Wake(List<LogSender> senders) => senders.ForEach(static sender => sender.Wake());

    private void Add(LogSender sender, ReadOnlySpan<byte> messages, StreamPosition end, DateTime receivedAt)
    {
        _filling.Add(sender, receivedAt, messages);
        if (sender.Queued == sender.Writing)
        {
            _filling.Senders.Add(sender);
        }

        sender.Queued = end;
    }

    private void RemoveWaitingRun(LogSender sender)
    {
        if (sender.Waiting is { } node)
        {
            _waiting.Remove(node);
            ArrayPool<byte>.Shared.Return(node.Value.Messages.Array!);
            sender.Waiting = null;
        }
    }
}
