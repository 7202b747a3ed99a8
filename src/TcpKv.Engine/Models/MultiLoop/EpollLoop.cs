using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops;

namespace TcpKv.Engine.Models.MultiLoop;

/// <summary>A loop on epoll. A connection's token is its slot; a port's is the complement of its index.</summary>
internal class EpollLoop : Loop
{
    private const int SignalToken = int.MinValue;
    private const int MaxAcceptsPerRound = 64;

    private readonly EpollEvent[] _events = new EpollEvent[Epoll.MaxEvents];

    public EpollLoop(LoopModel model) : base(model)
    {
        foreach (int signal in (int[])[Signals.WakeDescriptor, Signals.TimerDescriptor])
            Errno.ThrowIfFailed(Epoll.Add(signal, EpollEvents.In | EpollEvents.EdgeTriggered, SignalToken), "epoll_ctl");
    }

    public Epoll Epoll { get; } = new();

    /// <summary>All of the loop's connections share it, each for one receive.</summary>
    public byte[] ReceiveBuffer { get; } = GC.AllocateUninitializedArray<byte>(64 * 1024, pinned: true);

    public override void Dispose()
    {
        Epoll.Dispose();
        base.Dispose();
    }

    protected override bool Poll(bool mayBlock)
    {
        int count = Epoll.Wait(_events, mayBlock ? Timeout.Infinite : 0);
        HandleEvents(_events.AsSpan(0, count));
        return count > 0;
    }

    protected void HandleEvents(ReadOnlySpan<EpollEvent> happened)
    {
        Worker.Now = Server.ReadClock();
        foreach ((EpollEvents events, int token) in happened)
        {
            if (token >= 0) ((EpollConnection?)Connections[token])?.OnEvents(events);
            else if (token != SignalToken) Accept(Ports[~token], Math.Min(happened.Length, MaxAcceptsPerRound));
        }
    }

    protected override void WatchPorts()
    {
        for (int index = 0; index < Ports.Count; index++)
        {
            Port port = Ports[index];
            AcceptState wanted = ShouldAccept(port) ? AcceptState.Continuous : AcceptState.Idle;
            if (port.State == wanted) continue;

            // Waking only one waiter of an inherited socket could wake a server that is stopping, and no other.
            EpollEvents events = port.Socket.IsInherited ? EpollEvents.In : EpollEvents.In | EpollEvents.Exclusive;
            port.State = wanted;
            if (wanted == AcceptState.Idle) Epoll.Remove(port.Descriptor);
            else Errno.ThrowIfFailed(Epoll.Add(port.Descriptor, events, ~index), "epoll_ctl");
        }
    }

    protected override LoopConnection CreateConnection(Listener listener, int socket) => new EpollConnection(this, listener, socket);

    // An accept that finds nothing costs more than a wait, since the kernel builds a socket before it looks.
    // So a quiet loop takes one per round, and a busy one takes more, to keep up with its other work.
    private void Accept(Port port, int budget)
    {
        // Another of the loop's threads may have released the port since this event was taken.
        while (budget > 0 && port.State == AcceptState.Continuous && TryAccept(port)) budget--;
    }
}
