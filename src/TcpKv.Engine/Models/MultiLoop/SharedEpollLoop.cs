using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops;
using TcpKv.Engine.Models.Polling;

namespace TcpKv.Engine.Models.MultiLoop;

/// <summary>
/// A loop under Kestrel whose <see cref="PollingThreads"/> run the application. A thread holds the loop's lock while it reads
/// the sockets, and has released it before any application code runs.
/// </summary>
internal sealed class SharedEpollLoop : EpollLoop, IEventSource
{
    private readonly Lock _gate = new();

    public SharedEpollLoop(LoopModel model) : base(model)
    {
        var threads = new PollingThreads(Epoll, this, ApplicationThreads, "TcpKv loop") { OnStuck = Server.Log.LoopThreadsStuck, OnEnded = End };
        Threads = Signals.Threads = threads;
        Load = new LoopLoad(() => threads.CpuTicks / ApplicationThreads, () => threads.HasBacklog);
        Owner = null;
        threads.Start();
    }

    /// <summary>With one thread, each request that came during another would go to the pool. On one core, a second thread would only interrupt the first.</summary>
    public static int ApplicationThreads { get; } = Math.Min(2, Environment.ProcessorCount);

    /// <summary>As many loops as give each core one thread that may run the application.</summary>
    public static int DefaultCount => (Environment.ProcessorCount + ApplicationThreads - 1) / ApplicationThreads;

    bool IEventSource.HasWork => Signals.IsWakePending;

    public void Handle(ReadOnlySpan<EpollEvent> events)
    {
        EnterGate();
        try
        {
            Owner = Worker.Thread = Thread.CurrentThread;
            Server.NoteWork();
            HandleEvents(events);
            FinishRound();
            if (IsOver) Threads!.Stop();
        }
        finally
        {
            if (HasWork) Signals.NoteWorkLeft();
            Owner = null;
            _gate.Exit();
        }
    }

    public void Wake() => Signals.Signal();

    private void EnterGate()
    {
        while (true)
        {
            try
            {
                _gate.Enter();
                return;
            }
            catch (Exception error) when (error is ThreadInterruptedException or OutOfMemoryException)
            {
                // The interrupt was meant for a call that has returned, and even waiting for a lock allocates. The events must not be lost.
            }
        }
    }
}
