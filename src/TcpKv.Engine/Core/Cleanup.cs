namespace TcpKv.Engine.Core;

/// <summary>
/// The end of a handler that can't end in its connection's last run: its tasks are waited for, and then it and its
/// services are disposed. Each wait is bounded, so a task that never ends leaks nothing.
/// </summary>
internal sealed class Cleanup(Listener listener, ConnectionHandle connection, FrameHandler handler, Task? pendingReplies)
{
    public static readonly TimeSpan WaitTimeout = TimeSpan.FromSeconds(10);

    private readonly Cleanups _cleanups = listener.Server.Cleanups;

    public void Start()
    {
        _cleanups.Begin();
        handler.EndAsync(this).ConfigureAwait(false).GetAwaiter().UnsafeOnCompleted(_cleanups.End);
    }

    public void Queue(IThreadPoolWorkItem work) => _cleanups.Queue(work);

    /// <summary>Disposes away from the connection's thread, since a service may block.</summary>
    public Task DisposeElsewhereAsync()
    {
        var begun = new Signal();
        Task disposed = DisposeAfterAsync(begun.Task);
        Queue(begun);
        return disposed;
    }

    /// <summary>It never throws: a failure, and a wait that runs out, are logged.</summary>
    public async Task WaitAsync(Task work)
    {
        try
        {
            await work.WaitAsync(WaitTimeout, _cleanups.Time);
        }
        catch (OperationCanceledException)
        {
            // That is how code ends which was given the connection's token.
        }
        catch (TimeoutException) when (!work.IsCompleted)
        {
            Report(new TimeoutException($"Its task was still running {WaitTimeout.TotalSeconds} s after the close. Give it the connection's Closed token."));
        }
        catch (Exception error)
        {
            Report(error);
        }
    }

    public async Task DisposeHandlerAsync()
    {
        if (pendingReplies is not null) await WaitAsync(IgnoreResultAsync(pendingReplies));
        if (handler.EndsLater) await WaitAsync(DisposeAsync(handler));
        await WaitAsync(DisposeAsync(handler.Scope));
    }

    public void Report(Exception error) => listener.Server.Log.HandlerFailed(listener.Options.Name, connection, error);

    private static async Task IgnoreResultAsync(Task task) => await task.ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);

    private static async Task DisposeAsync(object? owner)
    {
        if (owner is IAsyncDisposable asynchronous) await asynchronous.DisposeAsync();
        else (owner as IDisposable)?.Dispose();
    }

    private async Task DisposeAfterAsync(Task begun)
    {
        await begun.ConfigureAwait(false);
        await DisposeHandlerAsync().ConfigureAwait(false);
    }

    private sealed class Signal : TaskCompletionSource, IThreadPoolWorkItem
    {
        public void Execute() => SetResult();
    }
}
