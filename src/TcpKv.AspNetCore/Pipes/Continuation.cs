using System.Threading.Tasks.Sources;

namespace TcpKv.AspNetCore.Pipes;

/// <summary>The application code that awaits a read or a flush. The default value is none, and running it does nothing.</summary>
internal readonly record struct Continuation(Action<object?>? Callback, object? State)
{
    /// <summary>Like Kestrel's own pipes, it ignores a synchronization context.</summary>
    public static Continuation From(Action<object?> callback, object? state, ValueTaskSourceOnCompletedFlags flags) =>
        (flags & ValueTaskSourceOnCompletedFlags.FlowExecutionContext) != 0 && ExecutionContext.Capture() is { } context
            ? InContext(context, callback, state)
            : new Continuation(callback, state);

    public void Run() => Callback?.Invoke(State);

    // The pool knows an async method's callback, and queues its state machine with no allocation.
    // The queue is the global one, where work doesn't wait behind a thread that blocks.
    public void Queue()
    {
        if (Callback is not null) ThreadPool.UnsafeQueueUserWorkItem(Callback, State, preferLocal: false);
    }

    private static Continuation InContext(ExecutionContext context, Action<object?> callback, object? state) =>
        new(_ => ExecutionContext.Run(context, callback.Invoke, state), null);
}
