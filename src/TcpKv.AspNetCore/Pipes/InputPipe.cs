using System.IO.Pipelines;
using System.Runtime.ExceptionServices;
using System.Threading.Tasks.Sources;
using Microsoft.AspNetCore.Connections;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>
/// What the application reads. The engine appends copies of what it receives, since the application may keep a buffer
/// across an <c>await</c>. Any thread may call it.
/// </summary>
/// <param name="owner">The engine's side.</param>
/// <param name="pauseBytes">Reading from the socket pauses while this many bytes are unexamined, and resumes at half.</param>
internal sealed class InputPipe(IPipeOwner owner, int pauseBytes) : PipeReader, IValueTaskSource<ReadResult>
{
    private SpinGate _gate;
    private BlockChain _bytes;
    private Waiter _waiter = new();
    private ExceptionDispatchInfo? _error;
    private long _examined;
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

    public bool IsReaderWaiting => _waiter.IsWaiting;

    public bool IsPaused => _isPaused;

    /// <summary>Whether <see cref="End"/> would change nothing.</summary>
    public bool IsOver => _hasEnded || _reading == Reading.Completed;

    public long HeldBytes => _bytes.HeldBytes;

    private long Unexamined => _bytes.Length - _examined;

    private bool HasWantedBytes => Unexamined > 0 && _bytes.Length >= _wanted;

    private bool HasResult => HasWantedBytes || _hasEnded || _waiter.IsCancelRequested;

    /// <summary>Adds received bytes, and returns the code that waited for them.</summary>
    public Continuation Append(ReadOnlySpan<byte> bytes)
    {
        using (_gate.Enter())
        {
            if (IsOver) return default;

            _bytes.Append(bytes);
            if (!HasWantedBytes) return default;

            if (Unexamined >= pauseBytes) _isPaused = true;
            return _waiter.Release();
        }
    }

    /// <summary>No more will come. With an error, reads throw it from now on. Only the first call counts.</summary>
    public Continuation End(Exception? error)
    {
        using (_gate.Enter())
        {
            if (IsOver) return default;

            _hasEnded = true;
            _isPaused = false;
            if (error is not null) _error = ExceptionDispatchInfo.Capture(error);
            return _waiter.Release();
        }
    }

    public override ValueTask<ReadResult> ReadAsync(CancellationToken cancellationToken = default) => Read(0, cancellationToken);

    public override bool TryRead(out ReadResult result)
    {
        using (_gate.Enter())
        {
            BeginRead(wanted: 0);
            bool hasResult = HasResult;
            result = hasResult ? TakeResult() : default;
            if (!hasResult) _reading = Reading.Tentative;
            return hasResult;
        }
    }

    public override void AdvanceTo(SequencePosition consumed) => AdvanceTo(consumed, consumed);

    public override void AdvanceTo(SequencePosition consumed, SequencePosition examined)
    {
        bool tellsOwner;
        using (_gate.Enter())
        {
            if (_reading is Reading.None or Reading.Completed) ThrowNotReading();

            long consumedBytes = _bytes.OffsetOf(consumed);
            long examinedBytes = examined.Equals(consumed) ? consumedBytes : _bytes.OffsetOf(examined);
            if (consumedBytes < 0 || consumedBytes > examinedBytes || examinedBytes > _bytes.Length) ThrowBadPosition();

            long heldBefore = _bytes.HeldBytes;
            _bytes.Consume(consumedBytes);
            _examined = examinedBytes - consumedBytes;
            _wanted = 0;
            _reading = Reading.None;
            tellsOwner = TryResume(Unexamined <= pauseBytes / 2) || HasShrunkFrom(heldBefore);
        }
        if (tellsOwner) owner.OnInputUsed();
    }

    public override void CancelPendingRead()
    {
        Continuation reader;
        using (_gate.Enter()) reader = _waiter.RequestCancel();
        reader.Queue();
    }

    public override void Complete(Exception? exception = null)
    {
        Continuation reader;
        bool tellsOwner;
        using (_gate.Enter())
        {
            long heldBefore = _bytes.HeldBytes;
            // Blocks that the application may still look at go to the collector: in the pool they would show it another client's bytes.
            if (_reading == Reading.None) _bytes.Clear();
            _bytes = default;
            _examined = 0;
            _reading = Reading.Completed;
            tellsOwner = TryResume(true) || HasShrunkFrom(heldBefore);
            reader = _waiter.Release();
        }
        if (tellsOwner) owner.OnInputUsed();
        reader.Queue();
    }

    ValueTaskSourceStatus IValueTaskSource<ReadResult>.GetStatus(short token) => _waiter.Status;

    void IValueTaskSource<ReadResult>.OnCompleted(
        Action<object?> continuation, object? state, short token, ValueTaskSourceOnCompletedFlags flags)
    {
        var reader = Continuation.From(continuation, state, flags);
        using (_gate.Enter())
        {
            if (_waiter.TryAwait(reader)) return;
        }
        reader.Queue();
    }

    ReadResult IValueTaskSource<ReadResult>.GetResult(short token)
    {
        if (_waiter.IsWaiting) throw new InvalidOperationException("The read hasn't completed: await it.");

        _waiter.EndWatch();
        using (_gate.Enter()) return TakeResult();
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

    private static void ThrowBadPosition() =>
        throw new InvalidOperationException("The positions must lie in the buffer that was read, and consumed can't be past examined.");

    private ValueTask<ReadResult> Read(int wanted, CancellationToken token)
    {
        if (token.IsCancellationRequested) return ValueTask.FromCanceled<ReadResult>(token);

        bool resumes;
        using (_gate.Enter())
        {
            BeginRead(wanted);
            if (HasResult) return new ValueTask<ReadResult>(TakeResult());

            _waiter.Begin(token);
            resumes = TryResume(true);
        }
        _waiter.Watch(OnCanceled, this, token);
        if (resumes) owner.OnInputUsed();
        return new ValueTask<ReadResult>(this, 0);
    }

    private void BeginRead(int wanted)
    {
        if (_reading is Reading.Active or Reading.Completed || _waiter.IsWaiting) ThrowCannotRead();
        _wanted = wanted;
    }

    private ReadResult TakeResult()
    {
        _error?.Throw();
        // The wait was ended by Complete.
        if (_reading == Reading.Completed) throw new ConnectionAbortedException("The input was completed.");

        bool isCanceled = _waiter.TakeCancelRequest();
        _reading = isCanceled ? Reading.Tentative : Reading.Active;
        return new ReadResult(_bytes.AsSequence(), isCanceled, _hasEnded);
    }

    private bool TryResume(bool hasRoom)
    {
        if (!_isPaused || !hasRoom) return false;

        _isPaused = false;
        return true;
    }

    // The budget learns what is held only in the engine's calls. One small block is too little to ask for a call.
    private bool HasShrunkFrom(long heldBefore) => heldBefore > BlockPool.SmallBytes && _bytes.HeldBytes < heldBefore;

    private void ThrowCannotRead() => throw new InvalidOperationException(_reading == Reading.Completed
        ? "Reading is not allowed after the reader was completed."
        : "Reading is already in progress.");

    private void ThrowNotReading() => throw new InvalidOperationException(_reading == Reading.Completed
        ? "Reading is not allowed after the reader was completed."
        : "There is no read to advance.");
}
