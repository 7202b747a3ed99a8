using System.Collections.Concurrent;
using System.Runtime.CompilerServices;
using TcpKv.Engine.Core;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge.Listening;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.Engine.Models.Loops;

/// <summary>
/// An event loop, whose connections one thread at a time serves. This is the part that epoll and io_uring share. Other threads may call
/// <see cref="Post"/> and <see cref="Enqueue"/>; everything else is for the thread that runs the loop.
/// </summary>
internal abstract class Loop : IDisposable
{
    private readonly LoopModel _model;
    private readonly ConcurrentQueue<Action> _commands = new();

    // A connection is in at most one of these, once, so they are bounded by the number of connections.
    private readonly ConcurrentQueue<LoopConnection> _scheduledFromOutside = new();
    private readonly Queue<LoopConnection> _scheduled = new();

    private readonly List<(Port Port, TaskCompletionSource Released)> _leavingPorts = [];
    private readonly TaskCompletionSource _ended = new();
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

    public LoopLoad Load { get; protected init; }

    /// <summary>Null for a loop that has one thread of its own.</summary>
    public PollingThreads? Threads { get; protected init; }

    public Task Ended => _ended.Task;

    public DeadlineHeap Deadlines { get; } = new();

    public SlotTable Connections { get; } = new();

    protected ServerContext Server { get; }

    protected LoopSignals Signals { get; } = new();

    /// <summary>The kernel's events name a port by its index, so one that no longer accepts stays until another takes its index.</summary>
    protected List<Port> Ports { get; } = [];

    protected bool IsOnlyLoop => _model.LoopCount == 1;

    /// <summary>The thread that is running the loop, if any.</summary>
    protected Thread? Owner { get; set; } = Thread.CurrentThread;

    protected bool HasWork => _scheduled.Count > 0;

    protected bool IsOver => _isStopping && Connections.Count == 0 && !HasWork;

    /// <summary>Runs the loop on the calling thread. Returns once it has stopped and is disposed.</summary>
    public void Run()
    {
        while (!IsOver) RunOnce();
        End();
    }

    public void Post(Action command)
    {
        _commands.Enqueue(command);
        Signals.Wake();
    }

    /// <summary>Returns what the caller must wake, unless that is the loop itself.</summary>
    public LoopSignals? Enqueue(LoopConnection connection)
    {
        if (Thread.CurrentThread == Owner)
        {
            _scheduled.Enqueue(connection);
            return null;
        }
        _scheduledFromOutside.Enqueue(connection);
        return Signals;
    }

    public void AddPort(ListenSocket socket, int descriptor)
    {
        int index = Ports.FindIndex(port => port.IsReleased);
        if (index < 0) Ports.Add(new Port(socket, descriptor));
        else Ports[index] = new Port(socket, descriptor);
        WatchPorts();
    }

    /// <summary>Ends once this loop will never name the socket's descriptor again. Any thread may call it.</summary>
    public Task ReleasePortAsync(ListenSocket socket)
    {
        var released = new TaskCompletionSource(TaskCreationOptions.RunContinuationsAsynchronously);
        Post(() => _leavingPorts.Add((Ports.First(port => port.Socket == socket), released)));
        return released.Task;
    }

    public void ScheduleAllConnections()
    {
        foreach (LoopConnection connection in Connections.All) connection.Schedule();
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

    /// <summary>Does what is due besides the sockets' events: other threads' requests, deadlines, and scheduled runs.</summary>
    protected void FinishRound()
    {
        if (Signals.TakeWake()) CollectFromOutside();
        if (_leavingPorts.Count > 0) ReleaseIdlePorts();

        long now = Worker.Now;
        while (Deadlines.TakeDue(now) is { } due) due.Schedule();
        if (now >= _resumeAcceptingAt) SetAcceptPause(ServerContext.Never);

        // What these schedule waits for the next round, after the sockets have been polled.
        for (int count = _scheduled.Count; count > 0; count--)
        {
            LoopConnection connection = _scheduled.Dequeue();
            connection.BeginScheduledRun();
            connection.Run();
        }
        Signals.WakeBy(Math.Min(Deadlines.NextDue, _resumeAcceptingAt), now, Server);
    }

    protected void End()
    {
        Dispose();
        _ended.SetResult();
    }

    /// <summary>Accepts one connection without waiting. Returns whether there was one.</summary>
    protected bool TryAccept(Port port)
    {
        if (port.Socket.IsInherited) return TryAcceptInherited(port);

        int result = LinuxSocket.Accept(port.Descriptor);
        OnAccepted(port, result);
        return result >= 0;
    }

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

    private bool TryAcceptInherited(Port port)
    {
        int result;
        bool isAdmitted;
        lock (port.Socket.AcceptGate)
        {
            result = port.Socket.IsAccepting ? LinuxSocket.Accept(port.Descriptor) : Errno.Canceled;
            isAdmitted = result >= 0 && Server.Admission.TryAdmit();
        }
        if (isAdmitted) Serve(port.Listener, result);
        else if (result >= 0) Libc.Close(result);
        else OnAcceptFailed(port, result);
        return result >= 0;
    }

    private void Serve(Listener listener, int socket)
    {
        Loop loop = _model.Assign(listener, this);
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
        if (loop == this) connection.Run();
        else connection.Schedule();
    }

    // A method of its own, so that the JIT can replace it with a better version while Run goes on.
    [MethodImpl(MethodImplOptions.NoInlining)]
    private void RunOnce()
    {
        bool hadEvents = Poll(mayBlock: !HasWork && Worker.Now >= _spinUntil);
        FinishRound();
        if (hadEvents && _spinTicks > 0) _spinUntil = Server.ReadClock() + _spinTicks;
    }

    private void ReleaseIdlePorts()
    {
        WatchPorts();
        foreach ((Port port, TaskCompletionSource released) in _leavingPorts)
        {
            if (port.State != AcceptState.Idle) continue;

            port.AcceptPoller?.Dispose();
            port.AcceptPoller = null;
            port.IsReleased = true;
            released.SetResult();
        }
        _leavingPorts.RemoveAll(leaving => leaving.Port.IsReleased);
    }

    private void CollectFromOutside()
    {
        while (_commands.TryDequeue(out Action? command)) command();
        while (_scheduledFromOutside.TryDequeue(out LoopConnection? connection)) _scheduled.Enqueue(connection);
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
