using System.Threading.Tasks.Sources;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>
/// One side's wait for a read or a flush, reused for each. Its owner's gate guards it, but for the members that say
/// otherwise. <c>ManualResetValueTaskSourceCore</c> doesn't fit: a pipe allows a new flush while an old one was never awaited.
/// </summary>
internal struct Waiter
{
    private Continuation _continuation;
    private CancellationToken _token;
    private CancellationTokenRegistration _registration;
    private volatile ValueTaskSourceStatus _status;
    private bool _isCancelRequested;

    public Waiter() => _status = ValueTaskSourceStatus.Succeeded;

    /// <summary>It needs no gate.</summary>
    public readonly ValueTaskSourceStatus Status => _status;

    public readonly bool IsWaiting => _status == ValueTaskSourceStatus.Pending;

    /// <summary>Whether the next result must say <c>IsCanceled</c>.</summary>
    public readonly bool IsCancelRequested => _isCancelRequested;

    public void Begin(CancellationToken token)
    {
        _status = ValueTaskSourceStatus.Pending;
        _token = token;
    }

    /// <summary>Follows <see cref="Begin"/>, outside the gate, since a token that was just cancelled calls back at once.</summary>
    public void Watch(Action<object?, CancellationToken> onCanceled, object owner, CancellationToken token)
    {
        if (!token.CanBeCanceled) return;

        _registration.Unregister();
        _registration = token.UnsafeRegister(onCanceled, owner);
    }

    /// <summary>Ends the watch, outside the gate, and throws if the token ended the wait.</summary>
    public void EndWatch()
    {
        if (!_token.CanBeCanceled) return;

        _registration.Unregister();
        _registration = default;
        if (_status == ValueTaskSourceStatus.Canceled) throw new OperationCanceledException(_token);
    }

    /// <summary>False if the wait is already over, and the caller must queue the continuation.</summary>
    public bool TryAwait(Continuation continuation)
    {
        if (!IsWaiting) return false;
        if (_continuation.Callback is not null) throw new InvalidOperationException("Concurrent reads or writes are not supported.");

        _continuation = continuation;
        return true;
    }

    /// <summary>Ends the wait, if there is one. The caller runs the result once it has left the gate.</summary>
    public Continuation Release() => End(ValueTaskSourceStatus.Succeeded);

    public Continuation RequestCancel()
    {
        _isCancelRequested = true;
        return Release();
    }

    /// <summary>A callback that comes late, for an earlier wait's token, does nothing.</summary>
    public Continuation CancelBy(CancellationToken token) => token == _token ? End(ValueTaskSourceStatus.Canceled) : default;

    public bool TakeCancelRequest()
    {
        bool wasRequested = _isCancelRequested;
        _isCancelRequested = false;
        return wasRequested;
    }

    private Continuation End(ValueTaskSourceStatus status)
    {
        if (!IsWaiting) return default;

        Continuation continuation = _continuation;
        _continuation = default;
        _status = status;
        return continuation;
    }
}
