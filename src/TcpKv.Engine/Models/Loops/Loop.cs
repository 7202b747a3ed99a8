using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using TcpKv.Engine.Core;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge.Places;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Loops;

/// <summary>
/// One thread and its connections: the part that epoll and io_uring share. Other threads may call <see cref="Post"/>
/// and <see cref="QueueTurn"/>; everything else is for the loop's own.
/// </summary>
internal abstract class Loop : IDisposable
{
    private readonly LoopModel _model;
    private readonly ConcurrentQueue<Action> _commands = new();

    // A connection is in at most one of these, once, so they are bounded by the number of connections.
    private readonly ConcurrentQueue<LoopConnection> _turnsFromOutside = new();
    private readonly Queue<LoopConnection> _turns = new();

    private readonly long _spinTicks;

    private long _spinUntil;
    private long _resumeAcceptingAt = ServerContext.Never;
    private bool _isStopping;

    protected Loop(LoopModel model)
    {
        (_model, Server) = (model, model.Server);
        Worker = Server.Workers.Add(new BufferPool(Server.Budget.PoolBytes(model.LoopCount + 1), pins: true), isShared: true);
        _spinTicks = Server.Options.SpinMicroseconds * TimeSpan.TicksPerMicrosecond;
        int cpuClock = Libc.CurrentThreadCpuClock();
        Load = new LoopLoad(() => Libc.ReadClockTicks(cpuClock));
    }

    public Worker Worker { get; }

    public LoopLoad Load { get; }

    public DeadlineHeap Deadlines { get; } = new();

    public SlotTable Connections { get; } = new();

    protected ServerContext Server { get; }

    protected LoopSignals Signals { get; } = new();

    /// <summary>One that no longer accepts keeps its place, since the kernel's events name a port by its index.</summary>
    protected List<Port> Ports { get; } = [];

    protected bool IsOnlyLoop => _model.LoopCount == 1;

    public void Run()
    {
        while (!_isStopping || Connections.Count > 0 || _turns.Count > 0) RunOnce();
    }

    public void Post(Action command)
    {
        _commands.Enqueue(command);
        Signals.Wake();
    }

    /// <summary>Returns what the caller must wake, unless that is the loop itself.</summary>
    public LoopSignals? QueueTurn(LoopConnection connection)
    {
        if (Thread.CurrentThread == Worker.Thread)
        {
            _turns.Enqueue(connection);
            return null;
        }
        _turnsFromOutside.Enqueue(connection);
        return Signals;
    }

    public void AddPort(ListenSocket socket, int descriptor)
    {
        Ports.Add(new Port(socket, descriptor));
        WatchPorts();
    }

    public void NudgeConnections()
    {
        foreach (LoopConnection connection in Connections.All) connection.RequestTurn();
    }

    public void Stop() => _isStopping = true;

    public virtual void Dispose()
    {
        Signals.Dispose();
        Server.Workers.Retire(Worker);
    }

    /// <summary>Waits for events if allowed to, sets the worker's clock, and handles them. Returns whether there were any.</summary>
    protected abstract bool Poll(bool mayBlock);

    /// <summary>Starts or stops accepting, to match <see cref="ShouldAccept"/>.</summary>
    protected abstract void WatchPorts();

    protected bool ShouldAccept(Port port) => _resumeAcceptingAt == ServerContext.Never && port.Socket.IsAccepting;

    /// <summary>Only makes the object, so any loop may call it.</summary>
    protected abstract LoopConnection CreateConnection(Listener listener, int socket);

    /// <summary>Takes the result of an accept: a socket, or an error.</summary>
    protected void OnAccepted(Port port, int result)
    {
        if (result < 0)
        {
            OnAcceptFailed(port, result);
        }
        else if (!Server.Admission.TryAdmit())
        {
            Libc.Close(result);
        }
        else
        {
            Serve(port.Listener, result);
        }
    }

    private void Serve(Listener listener, int socket)
    {
        Loop loop = _model.Place(listener, this);
        LoopConnection connection;
        try
        {
            connection = loop.CreateConnection(listener, socket);
        }
        catch (OutOfMemoryException)
        {
            loop.Load.AddConnections(-1);
            Server.Admission.Release();
            Server.Closes.Count(CloseReason.OutOfResources);
            Libc.Close(socket);
            return;
        }
        if (loop == this) connection.TakeTurn();
        else connection.RequestTurn();
    }

    // A method of its own, so that the JIT can replace it with a better version while Run goes on.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private void RunOnce()
    {
        bool hadEvents = Poll(mayBlock: _turns.Count == 0 && Worker.Now >= _spinUntil);
        if (Signals.TakeWake()) CollectFromOutside();

        long now = Worker.Now;
        while (Deadlines.TakeDue(now) is { } due) due.RequestTurn();
        if (now >= _resumeAcceptingAt) SetAcceptPause(ServerContext.Never);

        // Turns asked for during these wait for the next round, after the sockets have been looked at.
        for (int count = _turns.Count; count > 0; count--)
        {
            LoopConnection connection = _turns.Dequeue();
            connection.BeginRequestedTurn();
            connection.TakeTurn();
        }
        Signals.WakeBy(Math.Min(Deadlines.NextDue, _resumeAcceptingAt), now, Server);
        if (hadEvents && _spinTicks > 0) _spinUntil = Server.ReadClock() + _spinTicks;
    }

    private void CollectFromOutside()
    {
        while (_commands.TryDequeue(out Action? command)) command();
        while (_turnsFromOutside.TryDequeue(out LoopConnection? connection)) _turns.Enqueue(connection);
    }

    private void OnAcceptFailed(Port port, int error)
    {
        if (!port.Socket.IsAccepting)
        {
            WatchPorts();
        }
        else if (error is Errno.ProcessOutOfFiles or Errno.SystemOutOfFiles or Errno.NoMemory or Errno.NoBuffers or Errno.Invalid or Errno.NotPermitted)
        {
            // Any other error belongs to that one connection, which it has also taken off the queue.
            Server.Log.AcceptFailed(Errno.Describe(error));
            SetAcceptPause(Worker.Now + Model.AcceptPause.Ticks);
        }
    }

    private void SetAcceptPause(long until)
    {
        _resumeAcceptingAt = until;
        WatchPorts();
    }
}
