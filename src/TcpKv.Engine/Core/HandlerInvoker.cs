using System.Diagnostics;

namespace TcpKv.Engine.Core;

internal enum Callback
{
    Connect,
    Timer,
    Writable,
    Wake,
    Drain,
    Finish,
}

/// <summary>
/// A connection's handler, how far it has got, and the ambient state (<see cref="AsyncLocal{T}"/>s, the culture, the
/// current activity) that it has set. Threads are shared, so that state is restored for each call and removed after it.
/// What the handler throws costs its connection, and goes no further.
/// </summary>
internal struct HandlerInvoker
{
    private FrameHandler? _handler;
    private ExecutionContext? _ambient;
    private Phase _phase;
    private bool _knowsOfDrain;

    private enum Phase : byte
    {
        /// <summary>A stage's handshake comes first.</summary>
        Absent,
        Serving,

        /// <summary>It has been told that no more input will come.</summary>
        Finishing,

        /// <summary>Only <see cref="FrameHandler.OnClose"/> remains.</summary>
        Done,
    }

    public bool OwesReplies { get; set; }

    public bool IsInConversation { get; set; }

    /// <summary>What the handler says it keeps for this connection.</summary>
    public int HeldBytes { get; set; }

    public readonly bool HasStarted => _phase != Phase.Absent;

    public readonly bool IsActive => _phase is Phase.Serving or Phase.Finishing;

    public readonly bool IsServing => _phase == Phase.Serving;

    /// <summary>Null before it has been made, and after it has been told of the close.</summary>
    public readonly FrameHandler? Current => _handler;

    /// <summary>Makes the handler, and calls its <see cref="FrameHandler.OnConnect"/>.</summary>
    public void Start(Connection connection)
    {
        try
        {
            connection.Listener.Options.Group?.Add(connection.Handle);
            Create(connection);
        }
        catch (Exception error)
        {
            connection.Fail(error);
        }
        Call(Callback.Connect, connection);
    }

    /// <summary>Tells the handler that the server is stopping, unless it has been told.</summary>
    public void AnnounceDrain(Connection connection)
    {
        if (_knowsOfDrain || !IsServing) return;

        _knowsOfDrain = true;
        Call(Callback.Drain, connection);
    }

    /// <summary>Tells the handler that no more input will come.</summary>
    public void Finish(Connection connection)
    {
        Debug.Assert(_phase == Phase.Serving, "The finish is announced once.");
        _phase = Phase.Finishing;
        Call(Callback.Finish, connection);
    }

    public void End() => _phase = Phase.Done;

    /// <summary>Begins a call. Returns the thread's own state, for <see cref="Leave"/>.</summary>
    public readonly ExecutionContext? Enter(Connection connection)
    {
        connection.Worker.BeginCall(_handler, connection);
        ExecutionContext? outer = ExecutionContext.Capture();
        if (_ambient is not null && outer is not null) ExecutionContext.Restore(_ambient);
        return outer;
    }

    public void Leave(Worker worker, ExecutionContext? outer)
    {
        worker.EndCall();
        ExecutionContext? inner = ExecutionContext.Capture();
        if (inner == outer)
        {
            _ambient = null;
        }
        else if (outer is not null)
        {
            // Null says that the handler has suppressed the flow, and then its state can't be read.
            _ambient = inner ?? _ambient;
            ExecutionContext.Restore(outer);
        }
    }

    /// <summary>A handler that is done gets no calls.</summary>
    public void Call(Callback callback, Connection connection)
    {
        try
        {
            if (IsActive) Invoke(callback, connection);
        }
        catch (Exception error)
        {
            connection.Fail(error);
        }
    }

    /// <summary>Tells the handler, if there is one, and disposes it.</summary>
    public void AnnounceClose(Connection connection, Task? abandonedReplies)
    {
        Debug.Assert(_phase == Phase.Done, "The close comes last.");
        try
        {
            if (_handler is { } handler) Close(handler, connection, abandonedReplies);
        }
        catch (Exception error)
        {
            connection.Server.Log.HandlerFailed(connection.Listener.Options.Name, connection.Handle, error);
        }
    }

    private void Create(Connection connection)
    {
        Debug.Assert(_phase == Phase.Absent, "A connection has one handler.");
        ExecutionContext? outer = Enter(connection);
        try
        {
            ConnectionActivity.Begin(connection);
            _handler = connection.Listener.CreateHandler() ?? throw new InvalidOperationException("The handler factory returned null.");
            _phase = Phase.Serving;
        }
        finally
        {
            Leave(connection.Worker, outer);
        }
    }

    private void Invoke(Callback callback, Connection connection)
    {
        Outbox outbox = connection.Outbox;
        FrameHandler handler = _handler!;
        ExecutionContext? outer = Enter(connection);
        try
        {
            switch (callback)
            {
                case Callback.Connect: handler.OnConnect(ref outbox); break;
                case Callback.Timer: handler.OnTimer(ref outbox); break;
                case Callback.Writable: handler.OnWritable(ref outbox); break;
                case Callback.Wake: handler.OnWake(ref outbox); break;
                case Callback.Drain: handler.OnDrain(ref outbox); break;
                case Callback.Finish: handler.OnFinish(ref outbox); break;
            }
        }
        finally
        {
            Leave(connection.Worker, outer);
        }
    }

    private void Close(FrameHandler handler, Connection connection, Task? abandonedReplies)
    {
        ExecutionContext? outer = Enter(connection);
        try
        {
            using (handler.EndsLater ? null : handler as IDisposable) handler.OnClose(new CloseInfo(connection));
        }
        finally
        {
            if (handler.EndsLater || handler.Scope is not null)
                new Cleanup(connection.Listener, connection.Handle, handler, abandonedReplies).Start();
            Leave(connection.Worker, outer);
            this = new HandlerInvoker { _phase = Phase.Done };
        }
    }
}
