namespace TcpKv.Engine.Async;

/// <summary>
/// What threads outside a connection's context have asked of its <see cref="Session"/>, in order, and the writers that
/// wait for room.
/// </summary>
internal sealed class SessionQueue(ConnectionHandle connection)
{
    private readonly Queue<(byte[]? Bytes, Action? Step)> _waiting = new();
    private volatile bool _isAnyWaiting;
    private long _waitingBytes;
    private TaskCompletionSource? _room;
    private LargeWrite? _largeWrite;
    private bool _hasEnded;

    public bool IsAnyWaiting => _isAnyWaiting || IsBlocked;

    /// <summary>Whether a large write is under way, which everything else must wait for.</summary>
    public bool IsBlocked => _largeWrite is not null;

    public void Begin(LargeWrite write, in Outbox outbox) => _largeWrite = write.TryFinish(outbox) ? null : write;

    public void Write(byte[] bytes) => Add(bytes, null);

    public void Add(Action step) => Add(null, step);

    public void Run(in Outbox outbox)
    {
        if (_largeWrite is not null) Begin(_largeWrite, outbox);

        // Only what is here now, so that a busy writer can't hold the thread.
        for (int count = Count(); count > 0 && !IsBlocked && TryTake(out byte[]? bytes, out Action? step); count--)
        {
            if (step is not null) step();
            else if (outbox.UnsentBytes >= connection.MaxPushBytes) connection.DropAsTooSlow();
            else if (outbox.IsWritable && !connection.IsAborting) Write(bytes, outbox);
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

    private void Add(byte[]? bytes, Action? step)
    {
        lock (_waiting)
        {
            if (_hasEnded) return;
            if (bytes is not null && _waitingBytes >= connection.MaxPushBytes)
            {
                connection.DropAsTooSlow();
                return;
            }

            _waiting.Enqueue((bytes, step));
            _waitingBytes += bytes?.Length ?? 0;
            _isAnyWaiting = true;
        }
        connection.Resume();
    }

    private int Count()
    {
        lock (_waiting) return _waiting.Count;
    }

    private bool TryTake(out byte[]? bytes, out Action? step)
    {
        lock (_waiting)
        {
            bool isTaken = _waiting.TryDequeue(out (byte[]? Bytes, Action? Step) next);
            (bytes, step) = next;
            _waitingBytes -= bytes?.Length ?? 0;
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
}
