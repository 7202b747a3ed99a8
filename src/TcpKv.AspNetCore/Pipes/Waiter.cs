namespace TcpKv.AspNetCore.Pipes;

/// <summary>
/// One side's wait for a read or a flush, reused for each. Its owner's gate guards it, but for the members that say
/// otherwise. <c>ManualResetValueTaskSourceCore</c> doesn't fit: a pipe allows a new flush while an old one was never awaited.
/// </summary>
internal struct Waiter(bool isReady)
{
    private Continuation _continuation;
    private TokenWatch? _watch;
    private volatile bool _isReady = isReady;
    private volatile bool _isCanceled;

    /// <summary>Whether an operation would end at once. It needs no gate.</summary>
    public readonly bool HasResult => _isReady || _isCanceled;

    /// <summary>Whether an operation has begun, and its result hasn't been taken.</summary>
    public bool IsInUse { readonly get; private set; }

    /// <summary>Whether code is waiting already, so that there is no room for more.</summary>
    public readonly bool IsAwaited => _continuation.Callback is not null;

    public static InvalidOperationException ConcurrentUse() => new("Concurrent reads or writes are not supported.");

    public static InvalidOperationException NotOver() => new("Can't GetResult unless awaiter is completed.");

    /// <summary>Begins an operation that must wait.</summary>
    public void Begin(CancellationToken token)
    {
        IsInUse = true;
        if (token.CanBeCanceled) (_watch ??= new TokenWatch()).Token = token;
    }

    /// <summary>Follows <see cref="Begin"/>, outside the gate, since a token that was just cancelled calls back at once.</summary>
    public readonly void Watch(Action<object?, CancellationToken> onCanceled, object owner, CancellationToken token)
    {
        if (!token.CanBeCanceled) return;

        _watch!.Registration.Unregister();
        _watch.Registration = token.UnsafeRegister(onCanceled, owner);
    }

    /// <summary>Returns the token that was watched, if any.</summary>
    public readonly CancellationToken EndWatch()
    {
        if (_watch is not { Token: { CanBeCanceled: true } token }) return default;

        _watch.Registration.Unregister();
        (_watch.Registration, _watch.Token) = (default, default);
        return token;
    }

    /// <summary>False if the caller must queue the continuation instead.</summary>
    public bool TryAwait(Continuation continuation)
    {
        if (HasResult || IsAwaited) return false;

        _continuation = continuation;
        return true;
    }

    /// <summary>Makes operations wait from now on.</summary>
    public void Hold() => _isReady = false;

    /// <summary>Ends the wait, if there is one. The caller runs the result once it has left the gate.</summary>
    public Continuation Release()
    {
        _isReady = true;
        return TakeContinuation();
    }

    public Continuation Cancel()
    {
        _isCanceled = true;
        return TakeContinuation();
    }

    /// <summary>A callback that comes late, for an earlier wait's token, does nothing.</summary>
    public Continuation CancelBy(CancellationToken token) => token == _watch?.Token ? Cancel() : default;

    /// <summary>Ends the operation, and returns whether it was cancelled.</summary>
    public bool Finish()
    {
        bool wasCanceled = _isCanceled;
        _isCanceled = false;
        IsInUse = false;
        return wasCanceled;
    }

    private Continuation TakeContinuation()
    {
        Continuation continuation = _continuation;
        _continuation = default;
        return continuation;
    }

    /// <summary>Made on first use, since most connections never wait with a token.</summary>
    private sealed class TokenWatch
    {
        public CancellationToken Token { get; set; }

        public CancellationTokenRegistration Registration { get; set; }
    }
}
