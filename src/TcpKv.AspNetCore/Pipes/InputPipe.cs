using System.IO.Pipelines;
using System.Runtime.ExceptionServices;
using System.Threading.Tasks.Sources;

namespace TcpKv.AspNetCore.Pipes;

internal interface IInputSource
{
    /// <summary>Input was used, so that reading can go on or memory came free. Any thread may call it.</summary>
    void OnInputUsed();
}

/// <summary>
/// What the application reads. It behaves as the reader of a <see cref="Pipe"/> does, under misuse too, in a fraction of
/// the memory. The engine appends copies of what it receives. Any thread may call it.
/// </summary>
internal sealed class InputPipe(IInputSource source) : PipeReader, IValueTaskSource<ReadResult>
{
    private SpinGate _gate;
    private BlockChain _bytes;
    private Waiter _waiter = new(isReady: false);
    private ExceptionDispatchInfo? _error;
    private long _unexamined;
    private int _resumeBytes;
    private int _wanted;
    private Reading _reading;
    private bool _hasEnded;
    private volatile bool _isPaused;

    private enum Reading : byte
    {
        None,

        /// <summary>A read was cancelled or found nothing: <c>AdvanceTo</c> may follow, or another read.</summary>
        Tentative,
        Active,
        Completed,
    }

    public bool IsReaderWaiting => _waiter.IsInUse && !_waiter.HasResult;

    public bool IsPaused => _isPaused;

    /// <summary>Whether <see cref="End"/> would change nothing.</summary>
    public bool HasEnded => _hasEnded;

    public bool IsCompleted => _reading == Reading.Completed;

    /// <summary>The bytes that count against the budget. One small block is left out, since the engine wouldn't hear of its return.</summary>
    public long ReportedBytes => _bytes.HeldBytes is > BlockPool.SmallBytes and var held ? held : 0;

    /// <summary>Adds received bytes, and returns the code that waited for them. The socket is never paused while the reader waits for more.</summary>
    public Continuation Append(ReadOnlySpan<byte> bytes, Thresholds thresholds)
    {
        using (_gate.Enter())
        {
            if (_hasEnded || _reading == Reading.Completed) return default;

            _bytes.Append(bytes);
            _unexamined += bytes.Length;
            if (_unexamined < _wanted) return default;

            _resumeBytes = (int)Math.Min(thresholds.Resume, int.MaxValue);
            if (_unexamined >= thresholds.Pause) _isPaused = true;
            return _waiter.Release();
        }
    }

    /// <summary>No more will come. With an error, reads throw it from now on. Only the first call counts.</summary>
    public Continuation End(Exception? error)
    {
        ExceptionDispatchInfo? captured = error is null ? null : ExceptionDispatchInfo.Capture(error);
        using (_gate.Enter())
        {
            if (_hasEnded) return default;

            _hasEnded = true;
            _isPaused = false;
            _error = captured;
            return _waiter.Release();
        }
    }

    public override ValueTask<ReadResult> ReadAsync(CancellationToken cancellationToken = default) => Read(null, cancellationToken);

    public override bool TryRead(out ReadResult result)
    {
        result = default;
        using (_gate.Enter())
        {
            ThrowIfCompleted();
            bool hasResult = _unexamined > 0 || _waiter.HasResult;
            if (hasResult) result = TakeResult();
            else if (_waiter.IsInUse) throw AlreadyReading();
            else BeginReading(Reading.Tentative);
            return hasResult;
        }
    }

    public override void AdvanceTo(SequencePosition consumed) => AdvanceTo(consumed, consumed);

    public override void AdvanceTo(SequencePosition consumed, SequencePosition examined)
    {
        bool tellsSource;
        using (_gate.Enter())
        {
            ThrowIfCompleted();
            if (_reading == Reading.None) throw new InvalidOperationException("No reading operation to complete.");

            long consumedBytes = _bytes.OffsetOf(consumed) ?? 0;
            long examinedBytes = _bytes.OffsetOf(examined) ?? Math.Max(consumedBytes, _bytes.Length - _unexamined);
            if (consumedBytes < 0 || consumedBytes > examinedBytes || examinedBytes > _bytes.Length) throw BadPosition();

            _unexamined = _bytes.Length - examinedBytes;
            if (_unexamined == 0 && !_hasEnded && (examined.GetObject() is not null || _bytes.Length == 0)) _waiter.Hold();

            long heldBefore = _bytes.HeldBytes;
            _bytes.Consume(consumedBytes);
            _reading = Reading.None;
            tellsSource = (_unexamined < _resumeBytes && TryResume()) || HasShrunkFrom(heldBefore);
        }
        if (tellsSource) source.OnInputUsed();
    }

    public override void CancelPendingRead()
    {
        Continuation reader;
        using (_gate.Enter()) reader = _waiter.Cancel();
        reader.Queue();
    }

    public override void Complete(Exception? exception = null)
    {
        bool tellsSource;
        using (_gate.Enter())
        {
            long heldBefore = _bytes.HeldBytes;
            // The application may still look at the blocks, so they go to the collector: in the pool they would show it another client's bytes.
            _bytes = default;
            _unexamined = 0;
            _reading = Reading.Completed;
            tellsSource = TryResume() || HasShrunkFrom(heldBefore);
        }
        if (tellsSource) source.OnInputUsed();
    }

    ValueTaskSourceStatus IValueTaskSource<ReadResult>.GetStatus(short token) =>
        !_waiter.HasResult ? ValueTaskSourceStatus.Pending : _error is null ? ValueTaskSourceStatus.Succeeded : ValueTaskSourceStatus.Faulted;

    // An exception here would end the process, since no await expects one.
    void IValueTaskSource<ReadResult>.OnCompleted(
        Action<object?> continuation, object? state, short token, ValueTaskSourceOnCompletedFlags flags)
    {
        var reader = Continuation.From(continuation, state, flags);
        bool isSecondReader;
        using (_gate.Enter())
        {
            if (_waiter.TryAwait(reader)) return;

            isSecondReader = _waiter.IsAwaited;
        }
        if (isSecondReader) End(Waiter.ConcurrentUse()).Queue();
        reader.Queue();
    }

    ReadResult IValueTaskSource<ReadResult>.GetResult(short token)
    {
        CancellationToken watched;
        ReadResult result;
        using (_gate.Enter())
        {
            if (!_waiter.HasResult) throw Waiter.NotOver();

            watched = _waiter.EndWatch();
            result = TakeResult();
        }
        if (result.IsCanceled) watched.ThrowIfCancellationRequested();
        return result;
    }

    protected override ValueTask<ReadResult> ReadAtLeastAsyncCore(int minimumSize, CancellationToken cancellationToken) =>
        Read(minimumSize, cancellationToken);

    private static void OnCanceled(object? state, CancellationToken token)
    {
        var pipe = (InputPipe)state!;
        Continuation reader;
        using (pipe._gate.Enter()) reader = pipe._waiter.CancelBy(token);
        reader.Queue();
    }

    private static InvalidOperationException AlreadyReading() => new("Reading is already in progress.");

    private static InvalidOperationException BadPosition() =>
        new("The positions must lie in the buffer that was read, and consumed can't be past examined.");

    private ValueTask<ReadResult> Read(int? wanted, CancellationToken token)
    {
        ThrowIfCompleted();
        if (token.IsCancellationRequested) return ValueTask.FromCanceled<ReadResult>(token);

        bool resumes;
        using (_gate.Enter())
        {
            if (_waiter.HasResult)
            {
                ReadResult result = TakeResult();
                if (_unexamined >= (wanted ?? 0) || result.IsCanceled || result.IsCompleted) return new ValueTask<ReadResult>(result);

                _waiter.Hold();
                _reading = Reading.None;
            }
            _wanted = wanted ?? _wanted;
            _waiter.Begin(token);
            resumes = TryResume();
        }
        _waiter.Watch(OnCanceled, this, token);
        if (resumes) source.OnInputUsed();
        return new ValueTask<ReadResult>(this, 0);
    }

    private ReadResult TakeResult()
    {
        _error?.Throw();
        bool isCanceled = _waiter.Finish();
        BeginReading(isCanceled ? Reading.Tentative : Reading.Active);
        _wanted = 0;
        return new ReadResult(_bytes.AsSequence(), isCanceled, _hasEnded);
    }

    private void BeginReading(Reading reading)
    {
        if (_reading == Reading.Active) throw AlreadyReading();
        if (_reading != Reading.Completed) _reading = reading;
    }

    private bool TryResume()
    {
        if (!_isPaused) return false;

        _isPaused = false;
        return true;
    }

    // The budget learns what is held only in the engine's calls. One small block is too little to ask for a call.
    private bool HasShrunkFrom(long heldBefore) => heldBefore > BlockPool.SmallBytes && _bytes.HeldBytes < heldBefore;

    private void ThrowIfCompleted()
    {
        if (_reading == Reading.Completed) throw new InvalidOperationException("Reading is not allowed after reader was completed.");
    }
}
