using System.Collections.Concurrent;

namespace TcpKv.Engine.Core;

/// <summary>
/// The connections whose handlers have asked the server to stop. The drain waits for their replies, so a handler that owes
/// one can't wait for the drain.
/// </summary>
internal sealed class StopCallers
{
    private static readonly AsyncLocal<Connection> Current = new();

    private readonly ConcurrentDictionary<Connection, TaskCompletionSource> _callers = new();

    /// <summary>Makes the running handler's code known on whichever thread it goes on.</summary>
    public static void SetCurrent(Connection connection) => Current.Value = connection;

    /// <summary>If the caller is a handler, a task that also ends once its connection turns out to owe a reply.</summary>
    public Task TaskForCaller(Task stopped, ServerContext server)
    {
        Connection? caller = server.Workers.FindCallingConnection() ?? Current.Value;
        if (caller?.Server != server || stopped.IsCompleted) return stopped;

        Task released = _callers.GetOrAdd(caller, _ => new(TaskCreationOptions.RunContinuationsAsynchronously)).Task;
        if (caller.State != ConnectionState.Closed) caller.Schedule();
        return Task.WhenAny(stopped, released).Unwrap();
    }

    public void Release(Connection connection)
    {
        if (_callers.TryGetValue(connection, out TaskCompletionSource? released)) released.TrySetResult();
    }
}
