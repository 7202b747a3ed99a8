using TcpKv.Wire;

namespace TcpKv.Client;

/// <summary>Where callers and the <see cref="IngestPump"/> meet: the window, its lock, and the waits on both sides.</summary>
internal sealed class IngestBacklog(ServerAddress server, IngestClientOptions options)
{
    private readonly Lock _lock = new();
    private readonly IngestWindow _window = new();
    private TaskCompletionSource? _nextAck;
    private TaskCompletionSource? _nextMessage;
    private Exception? _end;
    private volatile string? _trouble;

    public Tally Counts
    {
        get
        {
            lock (_lock)
                return new Tally(_window.Added, _window.Acknowledged);
        }
    }

    /// <summary>Why the last connection failed, if nothing has been acknowledged since. A time-out quotes it.</summary>
    public string? Trouble { get => _trouble; set => _trouble = value; }

    /// <summary>A window with any room takes a message of any size, so small messages can't starve a large one.</summary>
    public bool TryAdd(ulong id, ReadOnlySpan<byte> payload)
    {
        lock (_lock)
        {
            ThrowIfEnded();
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
            throw new TcpKvTimeoutException(server, $"{server} has acknowledged nothing for {options.AckTimeout.TotalMilliseconds:0} ms. {Trouble}".TrimEnd());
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

    /// <summary>Copies the next bytes to send. If they are the only ones awaiting an acknowledgement, starts its clock.</summary>
    public int TakeUnsent(Span<byte> destination, CancellationTokenSource ackClock)
    {
        lock (_lock)
        {
            if (!_window.HasSent)
                ackClock.CancelAfter(options.AckTimeout);

            return _window.TakeUnsent(destination);
        }
    }

    /// <summary>Applies whole acknowledgements, and restarts or stops their clock.</summary>
    /// <exception cref="TcpKvProtocolException">One of them doesn't match what was sent.</exception>
    public void Acknowledge(ReadOnlySpan<byte> acks, CancellationTokenSource ackClock)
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

            ackClock.CancelAfter(_window.HasSent ? options.AckTimeout : Timeout.InfiniteTimeSpan);
            Trouble = null;
            Signal(ref _nextAck);
        }
    }

    public void Rewind()
    {
        lock (_lock)
            _window.Rewind();
    }

    private static Task Next(ref TaskCompletionSource? signal) =>
        (signal ??= new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously)).Task;

    private static void Signal(ref TaskCompletionSource? signal)
    {
        signal?.SetResult();
        signal = null;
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

    public readonly record struct Tally(long Added, long Acknowledged)
    {
        public long Unacknowledged => Added - Acknowledged;
    }
}
