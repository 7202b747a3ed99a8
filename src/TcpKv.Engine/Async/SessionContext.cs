using TcpKv.Engine.Core;

namespace TcpKv.Engine.Async;

/// <summary>
/// Brings an async handler's continuations back to its connection's thread. On a loop, an <c>await</c> that yields then
/// costs no change of thread. Once the connection has gone they run on the thread pool, still one at a time.
/// </summary>
internal sealed class SessionContext(ConnectionHandle connection) : SynchronizationContext, IThreadPoolWorkItem
{
    private readonly Queue<(SendOrPostCallback Callback, object? State)> _posted = new();
    private Cleanup? _afterClose;

    /// <summary>Whether a run of the posted work has been asked for, and hasn't ended.</summary>
    private bool _isScheduled;

    public bool IsCurrent => Current == this;

    public Scope Enter()
    {
        var scope = new Scope(Current);
        SetSynchronizationContext(this);
        return scope;
    }

    public override SynchronizationContext CreateCopy() => this;

    public override void Post(SendOrPostCallback d, object? state)
    {
        Cleanup? afterClose;
        lock (_posted)
        {
            _posted.Enqueue((d, state));
            if (_isScheduled) return;

            _isScheduled = true;
            afterClose = _afterClose;
        }
        Schedule(afterClose);
    }

    /// <summary>
    /// Runs what has been posted so far. What that posts waits for the next run, so that a loop of yields can't hold
    /// the thread.
    /// </summary>
    public void RunPosted()
    {
        try
        {
            for (int count = CountPosted(); count > 0; count--)
            {
                (SendOrPostCallback Callback, object? State) next;
                lock (_posted) next = _posted.Dequeue();
                next.Callback(next.State);
            }
        }
        finally
        {
            ScheduleRest();
        }
    }

    /// <summary>The connection has just closed, and its thread will run no more of its work.</summary>
    public void Outlive(Cleanup cleanup)
    {
        lock (_posted)
        {
            _afterClose = cleanup;
            _isScheduled = true;
        }
        Execute();
    }

    public void Execute()
    {
        try
        {
            using (Enter()) RunPosted();
        }
        catch (Exception error)
        {
            // Only an `async void` method throws here.
            _afterClose!.Report(error);
        }
    }

    private int CountPosted()
    {
        lock (_posted) return _posted.Count;
    }

    private void ScheduleRest()
    {
        Cleanup? afterClose;
        lock (_posted)
        {
            _isScheduled = _posted.Count > 0;
            if (!_isScheduled) return;

            afterClose = _afterClose;
        }
        Schedule(afterClose);
    }

    private void Schedule(Cleanup? afterClose)
    {
        if (afterClose is null) connection.Resume();
        else afterClose.Queue(this);
    }

    public readonly ref struct Scope(SynchronizationContext? previous)
    {
        public void Dispose() => SetSynchronizationContext(previous);
    }
}
