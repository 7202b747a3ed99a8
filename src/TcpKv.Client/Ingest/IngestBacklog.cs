using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>The state that callers share with the <see cref="IngestSender"/>: the window, its lock, and the signals that each side waits for.</summary>
internal sealed class IngestBacklog(ServerAddress server, IngestClientOptions options)
{
    private readonly Lock _lock = new();
    private readonly IngestWindow _window = new();
    private readonly RefusedMessages _refused = new(server);
    private long _refusedAtLastFlush;
    private (int FrameBytes, long Added) _lastRefusal;
    private TaskCompletionSource? _nextAck;
    private TaskCompletionSource? _nextMessage;
    private Exception? _end;
    private volatile string? _lastError;

    public MessageCounts Counts
    {
        get
        {
            lock (_lock)
                return new MessageCounts(_window.Acknowledged, _window.Added - _window.Removed);
        }
    }

    /// <summary>Why the last connection failed, if nothing has been acknowledged since. A time-out quotes it.</summary>
    public string? LastError { get => _lastError; set => _lastError = value; }

    /// <summary>A window with any room takes a message of any size, so small messages can't starve a large one.</summary>
    public bool TryAdd(ulong id, ReadOnlySpan<byte> payload)
    {
        lock (_lock)
        {
            ThrowIfEnded();
            if (_refused.ReportAfter(_refused.Reported) is { } refusal)
                throw refusal;
            if (_window.Bytes >= options.MaxWindowBytes)
                return false;

            _window.Add(id, payload);
            Signal(ref _nextMessage);
            return true;
        }
    }

    /// <summary>Waits for acknowledgements until the condition holds.</summary>
    public async Task WaitAsync(Func<IngestWindow, bool> condition, CancellationToken cancellationToken)
    {
        try
        {
            while (NextAckUnless(condition) is { } nextAck)
                await nextAck.WaitAsync(options.AckTimeout, cancellationToken).ConfigureAwait(false);
        }
        catch (TimeoutException)
        {
            throw new TcpKvTimeoutException(server, $"{server} has acknowledged nothing for {options.AckTimeout.TotalMilliseconds:0} ms. {LastError}".TrimEnd());
        }
    }

    /// <summary>Waits until the messages that are in the window now have left it.</summary>
    public Task DrainAsync(CancellationToken cancellationToken)
    {
        long added;
        lock (_lock)
            added = _window.Added;

        return WaitAsync(window => window.Removed >= added, cancellationToken);
    }

    /// <summary>Drains, then throws for the refusals since the last flush, even those that a send has thrown for.</summary>
    public async Task FlushAsync(CancellationToken cancellationToken)
    {
        long known = Volatile.Read(ref _refusedAtLastFlush);
        await DrainAsync(cancellationToken).ConfigureAwait(false);
        lock (_lock)
        {
            Volatile.Write(ref _refusedAtLastFlush, _refused.Count);
            if (_refused.ReportAfter(known) is { } refusal)
                throw refusal;
        }
    }

    /// <summary>Gives the error for the messages that an ended client leaves undelivered, or null if there are none.</summary>
    public TcpKvException? ReportUndelivered()
    {
        lock (_lock)
        {
            TcpKvServerException? refusal = _refused.ReportAfter(_refused.Reported);
            long count = _window.Added - _window.Removed;
            if (count == 0)
                return refusal;

            string cause = $"{(_end is TcpKvException ? _end.Message : LastError)} {refusal?.Message}".Trim();
            string text = $"{count} {(count == 1 ? "message was" : "messages were")} not acknowledged by {server}, and may be lost. {cause}".TrimEnd();
            return _end is TcpKvProtocolException ? new TcpKvProtocolException(server, text) : new TcpKvTimeoutException(server, text);
        }
    }

    /// <summary>Null if the oldest message has no payload, which no server can find too large.</summary>
    public byte[]? CopyOldestHeader()
    {
        lock (_lock)
            return _window.Oldest.Length > IngestFrame.HeaderBytes ? _window.Oldest[..IngestFrame.HeaderBytes].ToArray() : null;
    }

    /// <summary>Gives up the oldest message, whose size the server has just been found to refuse.</summary>
    public void RefuseOldest()
    {
        lock (_lock)
        {
            _lastRefusal = (_window.Oldest.Length, _window.Added);
            DropRefusedSizes();
        }
    }

    /// <summary>Makes every call, waiting or still to come, throw <paramref name="reason"/>.</summary>
    public void End(Exception reason)
    {
        lock (_lock)
        {
            _end ??= reason;
            Signal(ref _nextAck);
        }
    }

    public Task WaitForUnsentAsync(CancellationToken cancellationToken)
    {
        lock (_lock)
            return _window.HasUnsent ? Task.CompletedTask : Next(ref _nextMessage).WaitAsync(cancellationToken);
    }

    /// <summary>Copies the next bytes to send. If they are the only ones awaiting an acknowledgement, starts its time-out.</summary>
    public int TakeUnsent(Span<byte> destination, CancellationTokenSource ackTimeout)
    {
        lock (_lock)
        {
            if (!_window.HasSent)
                ackTimeout.CancelAfter(options.AckTimeout);

            return _window.TakeUnsent(destination);
        }
    }

    /// <summary>Applies whole acknowledgements, and restarts or stops their time-out.</summary>
    /// <exception cref="TcpKvProtocolException">One of them doesn't match what was sent.</exception>
    public void Acknowledge(ReadOnlySpan<byte> acks, CancellationTokenSource ackTimeout)
    {
        lock (_lock)
        {
            for (; IngestFrame.TryParseAck(acks, out IngestAck ack); acks = acks[IngestFrame.AckBytes..])
            {
                if (!_window.TryAcknowledge(ack))
                {
                    throw new TcpKvProtocolException(
                        server, $"{server} acknowledged {ack.Skipped + 1L} messages up to id {ack.Id}, which is not what was sent. Is that its IngestPort?");
                }
            }

            ackTimeout.CancelAfter(_window.HasSent ? options.AckTimeout : Timeout.InfiniteTimeSpan);
            LastError = null;
            Signal(ref _nextAck);
        }
    }

    /// <summary>Prepares for a new connection.</summary>
    public void Rewind()
    {
        lock (_lock)
        {
            _window.Rewind();
            DropRefusedSizes();
        }
    }

    private static Task Next(ref TaskCompletionSource? signal) =>
        (signal ??= new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously)).Task;

    private static void Signal(ref TaskCompletionSource? signal)
    {
        signal?.SetResult();
        signal = null;
    }

    // A refusal also applies to messages at least as large that were already waiting. Later messages are tried, because
    // the server's limit may have been raised.
    private void DropRefusedSizes()
    {
        while (_window.Removed < _lastRefusal.Added && _window.Oldest.Length >= _lastRefusal.FrameBytes)
        {
            IngestFrame.ParseMessage(_window.Oldest, out ulong id, out ReadOnlySpan<byte> payload);
            _refused.Add(id, payload.Length);
            _window.DropOldest();
            LastError = null;
            Signal(ref _nextAck);
        }
    }

    private Task? NextAckUnless(Func<IngestWindow, bool> condition)
    {
        lock (_lock)
        {
            if (condition(_window))
                return null;

            ThrowIfEnded();
            return Next(ref _nextAck);
        }
    }

    private void ThrowIfEnded()
    {
        if (_end is not null)
            throw _end;
    }

    public readonly record struct MessageCounts(long Acknowledged, long Unacknowledged);
}
