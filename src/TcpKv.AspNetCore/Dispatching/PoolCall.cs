namespace TcpKv.AspNetCore.Dispatching;

/// <summary>What a part of a call is charged to.</summary>
/// <param name="Profile">What learns from it.</param>
/// <param name="Subject">For the log: an endpoint, a path, or null for the connection itself.</param>
internal readonly record struct Charge(CallProfile? Profile, object? Subject);

/// <summary>A call that has been sent to the pool. It is timed there too, so that its profile can come back.</summary>
internal sealed class PoolCall(ConnectionDispatcher connection, Charge charge, Action<object?> callback, object? state) : IThreadPoolWorkItem
{
    public void Queue() => ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);

    void IThreadPoolWorkItem.Execute() => CallRunner.RunOnPool(connection, charge, callback, state);
}

/// <summary>A task that ends on the pool, so that the code which awaits it goes on there.</summary>
internal sealed class PoolHop(ConnectionDispatcher connection, Charge charge) : TaskCompletionSource, IThreadPoolWorkItem
{
    public void Queue() => ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);

    void IThreadPoolWorkItem.Execute() => CallRunner.RunOnPool(connection, charge, static hop => ((PoolHop)hop!).SetResult(), this);
}
