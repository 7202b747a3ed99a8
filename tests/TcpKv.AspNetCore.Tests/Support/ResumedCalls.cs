using System.Collections.Concurrent;
using System.Diagnostics.CodeAnalysis;
using System.Net;
using System.Net.Sockets;
using Microsoft.AspNetCore.Connections;
using TcpKv.AspNetCore.Dispatching;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.AspNetCore.Tests.Support;

/// <summary>
/// Runs code as the application's continuation of a read. The read always waits before its byte is sent, so the thread is
/// the dispatch's choice and no race's. It uses no <c>await</c>, which would restore ambient state by itself.
/// </summary>
[SuppressMessage("Reliability", "CA2012", Justification = "An await would clean up by itself.")]
internal sealed class ResumedCalls : IDisposable
{
    private readonly BlockingCollection<ConnectionContext> _accepted = [];
    private readonly TaskCompletionSource _ended = new(TaskCreationOptions.RunContinuationsAsynchronously);
    private readonly TcpListener _backend = new(IPAddress.Loopback, 0);
    private readonly ConcurrentQueue<Socket> _sockets = new();
    private PollingThreads? _loop;
    private int _onOurThreads;

    public ResumedCalls(TestApp app)
    {
        App = app.Listen(port => port.Run(connection =>
        {
            _accepted.Add(connection);
            return _ended.Task;
        })).Start();
        _backend.Start();
    }

    public static string Where => PollingThread.Current is not null ? "ours" : Thread.CurrentThread.IsThreadPoolThread ? "pool" : "other";

    public TestApp App { get; }

    /// <summary>Has <paramref name="call"/> resumed by a client's input, or by a backend's reply. Returns once it has begun.</summary>
    /// <returns>Where it began.</returns>
    public string Begin(bool isOutbound, Action call, TaskCompletionSource? ended = null)
    {
        var begun = new TaskCompletionSource<string>(TaskCreationOptions.RunContinuationsAsynchronously);
        if (isOutbound) OnReply(Run);
        else OnInput(_ => Run());
        return begun.Task.Done();

        void Run()
        {
            int share = PollingThread.Current is null ? 0 : 1;
            if (!isOutbound) _loop ??= PollingThread.Current?.Set;
            Interlocked.Add(ref _onOurThreads, share);
            begun.SetResult(Where);
            try
            {
                call();
            }
            finally
            {
                Interlocked.Add(ref _onOurThreads, -share);
                ended?.SetResult();
            }
        }
    }

    /// <summary>As <see cref="Begin"/>, but returns once the call has ended.</summary>
    public T Run<T>(bool isOutbound, Func<T> call)
    {
        var ended = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        T result = default!;
        Begin(isOutbound, () => result = call(), ended);
        ended.Task.Done();
        return result;
    }

    /// <returns>The client, whose input has resumed <paramref name="call"/>.</returns>
    public Peer OnInput(Action<ConnectionContext> call)
    {
        Peer client = App.Connect();
        Assert.True(_accepted.TryTake(out ConnectionContext? connection, Wait.Limit));
        connection.Transport.Input.ReadAsync().ConfigureAwait(false).GetAwaiter().UnsafeOnCompleted(() => call(connection));
        WaitForOtherCalls(() => _loop?.BusyThreads);
        client.Send("x");
        return client;
    }

    /// <summary>Waits until no call of the inbound threads is running.</summary>
    public void WaitUntilIdle() => Wait.Until(() => _loop!.BusyThreads == 0, "the calls to return");

    public void Dispose()
    {
        _ended.SetResult();
        App.Dispose();
        _backend.Dispose();
        _accepted.Dispose();
        foreach (Socket socket in _sockets) socket.Dispose();
    }

    private void OnReply(Action call)
    {
        var caller = new Socket(SocketType.Stream, ProtocolType.Tcp);
        caller.Connect(_backend.LocalEndpoint);
        Socket callee = _backend.AcceptSocket();
        _sockets.Enqueue(caller);
        _sockets.Enqueue(callee);

        // A new socket's first event says only that it can send, and takes a thread for a moment too.
        OutboundPolling? polling = App.Log.Has("Outbound polling is on") ? OutboundPolling.Shared : null;
        WaitForOtherCalls(() => polling?.BusyThreads);
        long? before = polling?.CompletedCalls + polling?.PooledCalls;
        caller.ReceiveAsync(new byte[1].AsMemory()).ConfigureAwait(false).GetAwaiter().UnsafeOnCompleted(call);
        Wait.Until(() => polling is null || polling.CompletedCalls + polling.PooledCalls > before, "the socket's first event");
        WaitForOtherCalls(() => polling?.BusyThreads);
        callee.Send([1]);
    }

    // On a busy machine, a thread whose call has returned may take a while to be free again.
    private void WaitForOtherCalls(Func<int?> busyThreads) =>
        Wait.Until(() => (busyThreads() ?? 0) <= Volatile.Read(ref _onOurThreads), "earlier calls to give their threads back");
}
