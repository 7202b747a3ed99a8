namespace TcpKv.Engine.Async;

/// <summary>
/// What threads outside a connection's context have asked of its <see cref="Session"/>, in order, and the writers that
/// wait for room.
/// </summary>
internal sealed class SessionQueue(ConnectionHandle connection)
{
    private readonly Queue<Entry> _waiting = new();
    private List<Task>? _waiters;
    private volatile bool _isAnyWaiting;
    private long _waitingBytes;
    private TaskCompletionSource? _room;
    private LargeWrite? _largeWrite;
    private bool _hasEnded;

    public bool IsAnyWaiting => _isAnyWaiting || IsBlocked;

    /// <summary>Whether a large write is under way, which everything else must wait for.</summary>
    public bool IsBlocked => _largeWrite is not null;

    /// <summary>Whether a writer may go on although the connection's thread is taking nothing from here.</summary>
    public bool HasRoom
    {
        get
        {
            // Half, so that the writes which were let through don't make the peer count as too slow.
            lock (_waiting) return !_hasEnded && _waitingBytes < connection.MaxPushBytes / 2;
        }
    }

    public bool HasWaiters
    {
        get
        {
            lock (_waiting) return _room is not null || _waiters?.Exists(waiter => !waiter.IsCompleted) == true;
        }
    }

    public void AddWaiter(Task waiter)
    {
        lock (_waiting)
        {
            (_waiters ??= []).RemoveAll(earlier => earlier.IsCompleted);
            _waiters.Add(waiter);
        }
    }

    public void Begin(LargeWrite write, in Outbox outbox) => _largeWrite = write.TryFinish(outbox) ? null : write;

    public void Write(byte[] bytes, bool isBounded) => Add(new Entry(bytes, null, isBounded));

    public void Add(Action step) => Add(new Entry(null, step, IsBounded: false));

    public void Run(in Outbox outbox)
    {
        if (_largeWrite is not null) Begin(_largeWrite, outbox);

        // Only what is here now, so that a busy writer can't hold the thread.
        for (int count = Count(); count > 0 && !IsBlocked && TryTake(out Entry next); count--)
        {
            if (next.Step is { } step) step();
            else if (next.IsBounded && outbox.UnsentBytes >= connection.MaxPushBytes) connection.DropAsTooSlow();
            else if (outbox.CheckWritable() && !connection.IsAborting) Write(next.Bytes, outbox);
        }
    }

    /// <summary>A task that <see cref="ReleaseWriters"/> completes, and <see cref="End"/> cancels.</summary>
    public Task WaitForRoom()
    {
        lock (_waiting)
        {
            if (_hasEnded) return Task.FromCanceled(new CancellationToken(canceled: true));

            _room ??= new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
            return _room.Task;
        }
    }

    public void ReleaseWriters() => TakeRoom()?.SetResult();

    public void End()
    {
        lock (_waiting)
        {
            _hasEnded = true;
            _waiting.Clear();
            _largeWrite = null;
        }
        TakeRoom()?.SetCanceled(connection.Closed);
    }

    // With no call running, the bytes answer no request.
    private static void Write(ReadOnlySpan<byte> bytes, in Outbox outbox)
    {
        if (outbox.OwesReplies) outbox.Write(bytes);
        else outbox.Push(bytes);
    }

    private void Add(Entry entry)
    {
        lock (_waiting)
        {
            if (_hasEnded) return;
            if (entry.IsBounded && _waitingBytes >= connection.MaxPushBytes)
            {
                connection.DropAsTooSlow();
                return;
            }

            _waiting.Enqueue(entry);
            _waitingBytes += entry.Bytes?.Length ?? 0;
            _isAnyWaiting = true;
        }
        connection.Resume();
    }

    private int Count()
    {
        lock (_waiting) return _waiting.Count;
    }

    private bool TryTake(out Entry next)
    {
        lock (_waiting)
        {
            bool isTaken = _waiting.TryDequeue(out next);
            _waitingBytes -= next.Bytes?.Length ?? 0;
            _isAnyWaiting = _waiting.Count > 0;
            return isTaken;
        }
    }

    private TaskCompletionSource? TakeRoom()
    {
        lock (_waiting)
        {
            TaskCompletionSource? room = _room;
            _room = null;
            return room;
        }
    }

    private readonly record struct Entry(byte[]? Bytes, Action? Step, bool IsBounded);
}
