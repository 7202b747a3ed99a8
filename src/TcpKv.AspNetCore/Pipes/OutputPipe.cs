using System.IO.Pipelines;
using System.Runtime.ExceptionServices;
using System.Threading.Tasks.Sources;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>What sends an <see cref="OutputPipe"/>'s bytes. Any thread may call it, but not under the pipe's gate.</summary>
internal interface IOutputSink
{
    void OnFlushed(long unsentBytes);

    /// <summary>No more will be flushed. With an error, the connection is to be reset.</summary>
    void OnCompleted(Exception? error);
}

/// <summary>
/// What the application writes. It behaves as the writer of a <see cref="Pipe"/> does, under misuse too. Any thread may
/// call it, and one at a time is the sender: from <see cref="BeginSend"/> until <see cref="AdvanceSend"/> finds no more.
/// </summary>
internal sealed class OutputPipe(IOutputSink sink, Thresholds thresholds) : PipeWriter, IValueTaskSource<FlushResult>
{
    private SpinGate _gate;
    private BlockChain _bytes;
    private Waiter _waiter = new(isReady: true);
    private ExceptionDispatchInfo? _error;
    private long _unsent;
    private WriterMemory _writerMemory;
    private volatile bool _isSending;
    private volatile bool _isCompleted;
    private volatile bool _hasEnded;
    private volatile bool _hasFailed;

    /// <summary>Whether the application has memory from GetMemory, whose block must not go back to the pool meanwhile.</summary>
    private enum WriterMemory : byte
    {
        None,

        /// <summary>It outlasts a flush: a <c>Utf8JsonWriter</c> that has written nothing yet keeps its memory.</summary>
        Unused,

        /// <summary>The next flush ends it.</summary>
        Used,
    }

    public override bool CanGetUnflushedBytes => true;

    public override long UnflushedBytes
    {
        get
        {
            using (_gate.Enter()) return _bytes.Length - _unsent;
        }
    }

    /// <summary>The memory that the pipe holds while flushed bytes wait. With none waiting, whatever it holds is the application's own.</summary>
    public long HeldBytes => _unsent == 0 ? 0 : _bytes.HeldBytes;

    /// <summary>How many bytes have been flushed over the connection's life.</summary>
    public long FlushedBytes { get; private set; }

    /// <summary>Whether nothing more will ever be flushed.</summary>
    public bool IsClosed => _isCompleted || _hasEnded;

    /// <summary>Whether it was closed by an error, so that the peer mustn't take what it got for the whole.</summary>
    public bool HasFailed => _hasFailed;

    /// <summary>Whether it is closed, and nothing is left to send.</summary>
    public bool IsDone
    {
        get
        {
            if (!IsClosed) return false;
            using (_gate.Enter()) return _unsent == 0 && !_isSending;
        }
    }

    /// <summary>Makes the caller the sender. Empty if there is nothing to send, or a sender already.</summary>
    public BlockRange BeginSend()
    {
        using (_gate.Enter())
        {
            if (_isSending || _unsent == 0) return default;

            _isSending = true;
            return _bytes.Front(_unsent);
        }
    }

    /// <summary>Drops what was sent, and returns the code that waited for the room.</summary>
    /// <param name="count">How many bytes were sent.</param>
    /// <param name="staysSender">Whether the caller stays the sender even if nothing is left.</param>
    /// <param name="unsent">The bytes that are left to send.</param>
    public Continuation AdvanceSend(long count, bool staysSender, out BlockRange unsent)
    {
        using (_gate.Enter())
        {
            Drop(_hasEnded ? _unsent : count);
            _isSending = staysSender || _unsent > 0;
            unsent = _unsent > 0 ? _bytes.Front(_unsent) : default;
            return _unsent < thresholds.Resume ? _waiter.Release() : default;
        }
    }

    /// <summary>The connection is gone: output is dropped, and every flush says <c>IsCompleted</c>, or throws the error.</summary>
    public Continuation End(Exception? error = null)
    {
        ExceptionDispatchInfo? captured = error is null ? null : ExceptionDispatchInfo.Capture(error);
        using (_gate.Enter())
        {
            if (!_hasEnded) _error = captured;
            if (error is not null) _hasFailed = true;
            _hasEnded = true;
            // The kernel may be reading the blocks: then the sender drops them.
            if (!_isSending) Drop(_unsent);
            return _waiter.Release();
        }
    }

    public override Memory<byte> GetMemory(int sizeHint = 0) => ReserveForWriter(sizeHint);

    public override Span<byte> GetSpan(int sizeHint = 0) => ReserveForWriter(sizeHint);

    public override void Advance(int bytes)
    {
        using (_gate.Enter())
        {
            ArgumentOutOfRangeException.ThrowIfGreaterThan((uint)bytes, (uint)_bytes.Room, nameof(bytes));
            if (bytes == 0 || IsClosed) return;

            _bytes.Commit(bytes);
            _writerMemory = WriterMemory.Used;
        }
    }

    public override ValueTask<FlushResult> FlushAsync(CancellationToken cancellationToken = default) =>
        cancellationToken.IsCancellationRequested ? ValueTask.FromCanceled<FlushResult>(cancellationToken) : Flush([], default, cancellationToken);

    public override ValueTask<FlushResult> WriteAsync(ReadOnlyMemory<byte> source, CancellationToken cancellationToken = default)
    {
        ThrowIfCompleted();
        if (_hasEnded)
        {
            _error?.Throw();
            return new ValueTask<FlushResult>(new FlushResult(isCanceled: false, isCompleted: true));
        }
        if (cancellationToken.IsCancellationRequested) return ValueTask.FromCanceled<FlushResult>(cancellationToken);
        if (source.Length <= BlockPool.LargeBytes) return Flush(source.Span, default, cancellationToken);

        // A copy of any length can't be made under the gate.
        BlockChain copy = default;
        copy.Append(source.Span);
        return Flush([], copy, cancellationToken);
    }

    public override void CancelPendingFlush()
    {
        Continuation writer;
        using (_gate.Enter()) writer = _waiter.Cancel();
        writer.Queue();
    }

    public override void Complete(Exception? exception = null)
    {
        using (_gate.Enter())
        {
            if (_isCompleted) return;

            // A stray writer must never reach a block of another connection, so a block that the writer has stays out of the pool.
            if (_writerMemory == WriterMemory.Used) _writerMemory = WriterMemory.Unused;
            if (exception is null) CommitUnflushed();
            else _hasFailed = true;
            _isCompleted = true;
        }
        sink.OnCompleted(exception);
    }

    ValueTaskSourceStatus IValueTaskSource<FlushResult>.GetStatus(short token) =>
        !_waiter.HasResult ? ValueTaskSourceStatus.Pending : _error is null ? ValueTaskSourceStatus.Succeeded : ValueTaskSourceStatus.Faulted;

    // An exception here would end the process, since no await expects one.
    void IValueTaskSource<FlushResult>.OnCompleted(
        Action<object?> continuation, object? state, short token, ValueTaskSourceOnCompletedFlags flags)
    {
        var writer = Continuation.From(continuation, state, flags);
        bool isSecondWriter;
        using (_gate.Enter())
        {
            if (_waiter.TryAwait(writer)) return;

            isSecondWriter = _waiter.IsAwaited;
        }
        if (isSecondWriter)
        {
            InvalidOperationException misuse = Waiter.ConcurrentUse();
            End(misuse).Queue();
            sink.OnCompleted(misuse);
        }
        writer.Queue();
    }

    FlushResult IValueTaskSource<FlushResult>.GetResult(short token)
    {
        CancellationToken watched;
        FlushResult result;
        using (_gate.Enter())
        {
            if (!_waiter.HasResult) throw Waiter.NotOver();

            result = TakeResult();
            watched = _waiter.EndWatch();
        }
        watched.ThrowIfCancellationRequested();
        return result;
    }

    private static void OnCanceled(object? state, CancellationToken token)
    {
        var pipe = (OutputPipe)state!;
        Continuation writer;
        using (pipe._gate.Enter()) writer = pipe._waiter.CancelBy(token);
        writer.Queue();
    }

    private ArraySegment<byte> ReserveForWriter(int sizeHint)
    {
        ThrowIfCompleted();
        ArgumentOutOfRangeException.ThrowIfNegative(sizeHint);
        using (_gate.Enter())
        {
            Block block = _bytes.Reserve(Math.Max(sizeHint, 1));
            _writerMemory = WriterMemory.Unused;
            return new ArraySegment<byte>(block.Array, block.End, block.Room);
        }
    }

    // As on a Pipe, writes from several threads don't mix their bytes.
    private ValueTask<FlushResult> Flush(ReadOnlySpan<byte> bytes, in BlockChain blocks, CancellationToken token)
    {
        FlushResult? result = null;
        long unsent;
        using (_gate.Enter())
        {
            if (!IsClosed) _bytes.Append(bytes);
            if (!IsClosed && blocks.Length > 0) _bytes.Append(blocks);
            unsent = CommitUnflushed() ? _unsent : 0;
            if (_waiter.HasResult) result = TakeResult();
        }
        if (unsent > 0) sink.OnFlushed(unsent);
        return result is { } known ? new ValueTask<FlushResult>(known) : WaitForRoom(token);
    }

    private ValueTask<FlushResult> WaitForRoom(CancellationToken token)
    {
        using (_gate.Enter())
        {
            // The flush itself has often sent enough.
            if (_waiter.HasResult) return new ValueTask<FlushResult>(TakeResult());

            _waiter.Begin(token);
        }
        _waiter.Watch(OnCanceled, this, token);
        return new ValueTask<FlushResult>(this, 0);
    }

    /// <summary>Counts what was written as flushed. Returns whether that gives the sender more to send.</summary>
    private bool CommitUnflushed()
    {
        if (_writerMemory == WriterMemory.Used) _writerMemory = WriterMemory.None;
        if (_unsent == _bytes.Length) return false;

        bool wasBelow = _unsent < thresholds.Pause;
        FlushedBytes += _bytes.Length - _unsent;
        _unsent = _bytes.Length;
        if (_hasEnded && !_isSending) Drop(_unsent);
        if (!_hasEnded && wasBelow && _unsent >= thresholds.Pause) _waiter.Hold();
        return !_hasEnded;
    }

    private void Drop(long count)
    {
        _unsent -= count;
        _bytes.Consume(count, keepsLast: _writerMemory != WriterMemory.None);
    }

    private FlushResult TakeResult()
    {
        bool isCanceled = _waiter.Finish();
        _error?.Throw();
        return new FlushResult(isCanceled, _hasEnded);
    }

    private void ThrowIfCompleted()
    {
        if (_isCompleted) throw new InvalidOperationException("Writing is not allowed after writer was completed.");
    }
}
