using System.IO.Pipelines;
using System.Threading.Tasks.Sources;
using TcpKv.Engine;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>What the application writes. A flush only queues the bytes: the engine takes them in its next call.</summary>
/// <param name="owner">The engine's side.</param>
/// <param name="pauseBytes">A flush waits while this many bytes are queued, until half are left.</param>
internal sealed class OutputPipe(IPipeOwner owner, int pauseBytes) : PipeWriter, IValueTaskSource<FlushResult>
{
    // Under the outbox's own bound, at which the engine would stop reading. Kestrel's sockets read whatever their output does.
    private const int MaxOutboxBytes = 96 << 10;

    // Only the writing thread touches it, so that a write takes no lock.
    private BlockChain _unflushed;

    private SpinGate _gate;
    private BlockChain _flushed;
    private Waiter _waiter = new();
    private volatile bool _isCompleted;
    private bool _hasEnded;
    private bool _isOutboxEmpty = true;

    public enum Progress
    {
        /// <summary>The outbox has all that was flushed.</summary>
        CaughtUp,

        /// <summary>There is more to do once the socket has taken what the outbox has.</summary>
        Behind,

        /// <summary>The application has completed the pipe, and the socket has taken everything.</summary>
        Done,
    }

    public override bool CanGetUnflushedBytes => true;

    public override long UnflushedBytes => _unflushed.Length;

    public long HeldBytes => _flushed.HeldBytes;

    /// <summary>Whether the socket is known to have taken all that was flushed.</summary>
    public bool IsDelivered
    {
        get
        {
            using (_gate.Enter()) return _isOutboxEmpty && _flushed.Length == 0;
        }
    }

    /// <summary>Moves what fits into the outbox, and gives the code that waited for the room.</summary>
    public Progress MoveTo(ref Outbox outbox, out Continuation writer)
    {
        using (_gate.Enter())
        {
            long unsent = outbox.UnsentBytes;
            while (_flushed.Length > 0 && unsent < MaxOutboxBytes)
            {
                ReadOnlySpan<byte> bytes = _flushed.FirstSpan;
                bytes = bytes[..(int)Math.Min(bytes.Length, MaxOutboxBytes - unsent)];
                outbox.Write(bytes);
                unsent += bytes.Length;
                _flushed.Consume(bytes.Length);
            }
            _isOutboxEmpty = unsent == 0;
            writer = _flushed.Length <= pauseBytes / 2 ? _waiter.Release() : default;
            if (_isCompleted) return _isOutboxEmpty ? Progress.Done : Progress.Behind;

            return _flushed.Length == 0 ? Progress.CaughtUp : Progress.Behind;
        }
    }

    /// <summary>The connection is gone: output is dropped, and every flush says <c>IsCompleted</c>.</summary>
    public Continuation End()
    {
        using (_gate.Enter())
        {
            _hasEnded = true;
            _flushed.Clear();
            return _waiter.Release();
        }
    }

    public override Memory<byte> GetMemory(int sizeHint = 0)
    {
        Block block = Reserve(sizeHint);
        return block.Array.AsMemory(block.End);
    }

    public override Span<byte> GetSpan(int sizeHint = 0)
    {
        Block block = Reserve(sizeHint);
        return block.Array.AsSpan(block.End);
    }

    public override void Advance(int bytes)
    {
        if (!_isCompleted) _unflushed.Commit(bytes);
    }

    public override ValueTask<FlushResult> FlushAsync(CancellationToken cancellationToken = default)
    {
        if (cancellationToken.IsCancellationRequested) return ValueTask.FromCanceled<FlushResult>(cancellationToken);

        BlockChain nothing = default;
        return Flush(ref nothing, cancellationToken);
    }

    // As on a Pipe, calls from several threads don't mix their bytes. The copy is made outside the gate, since it has no bound.
    public override ValueTask<FlushResult> WriteAsync(ReadOnlyMemory<byte> source, CancellationToken cancellationToken = default)
    {
        if (_isCompleted) ThrowCompleted();
        if (cancellationToken.IsCancellationRequested) return ValueTask.FromCanceled<FlushResult>(cancellationToken);

        BlockChain copy = default;
        copy.Append(source.Span);
        return Flush(ref copy, cancellationToken);
    }

    public override void CancelPendingFlush()
    {
        Continuation writer;
        using (_gate.Enter()) writer = _waiter.RequestCancel();
        writer.Queue();
    }

    public override void Complete(Exception? exception = null)
    {
        if (_isCompleted) return;
        if (exception is not null) owner.Abort(exception);

        using (_gate.Enter())
        {
            if (_isCompleted) return;

            // A copy, with the blocks left to the collector: a stray writer must never reach a block of another connection.
            if (!_hasEnded) _flushed.AppendCopyOf(_unflushed);
            _isCompleted = true;
        }
        owner.OnOutput();
    }

    ValueTaskSourceStatus IValueTaskSource<FlushResult>.GetStatus(short token) => _waiter.Status;

    void IValueTaskSource<FlushResult>.OnCompleted(
        Action<object?> continuation, object? state, short token, ValueTaskSourceOnCompletedFlags flags)
    {
        var writer = Continuation.From(continuation, state, flags);
        using (_gate.Enter())
        {
            if (_waiter.TryAwait(writer)) return;
        }
        writer.Queue();
    }

    FlushResult IValueTaskSource<FlushResult>.GetResult(short token)
    {
        _waiter.EndWatch();
        using (_gate.Enter()) return TakeResult();
    }

    private static void OnCanceled(object? state, CancellationToken token)
    {
        var pipe = (OutputPipe)state!;
        Continuation writer;
        using (pipe._gate.Enter()) writer = pipe._waiter.CancelBy(token);
        writer.Queue();
    }

    private static void ThrowCompleted() => throw new InvalidOperationException("Writing is not allowed after the writer was completed.");

    private Block Reserve(int sizeHint)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(sizeHint);
        if (_isCompleted) ThrowCompleted();
        return _unflushed.Reserve(Math.Max(sizeHint, 1));
    }

    private ValueTask<FlushResult> Flush(ref BlockChain more, CancellationToken token)
    {
        FlushResult result = default;
        bool hasNews, waits;
        using (_gate.Enter())
        {
            if (_isCompleted) return new ValueTask<FlushResult>(new FlushResult(isCanceled: false, isCompleted: true));

            long before = _flushed.Length;
            _flushed.Append(ref _unflushed);
            if (more.Length > 0) _flushed.Append(ref more);
            if (_hasEnded) _flushed.Clear();

            // With bytes queued before these, the engine has been told already.
            hasNews = before == 0 && _flushed.Length > 0;
            waits = (_flushed.Length >= pauseBytes || _waiter.IsWaiting) && !_waiter.IsCancelRequested;
            if (waits) _waiter.Begin(token);
            else result = TakeResult();
        }
        // A flush that waits may hold much more than the engine last counted.
        if (hasNews || waits) owner.OnOutput();
        if (!waits) return new ValueTask<FlushResult>(result);

        _waiter.Watch(OnCanceled, this, token);
        return new ValueTask<FlushResult>(this, 0);
    }

    private FlushResult TakeResult() => new(_waiter.TakeCancelRequest(), _hasEnded);
}
