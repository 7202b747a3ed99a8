using TcpKv.Engine.Interop;
using TcpKv.Engine.Models.Loops;

namespace TcpKv.Engine.Models.MultiLoop;

/// <summary>A loop on epoll. A connection's token is its slot; a port's is the complement of its index.</summary>
internal sealed class EpollLoop : Loop
{
    private const int SignalToken = int.MinValue;
    private const int MaxAcceptsPerRound = 64;

    private bool _watchesPorts;

    public EpollLoop(LoopModel model) : base(model)
    {
        foreach (int signal in (int[])[Signals.WakeDescriptor, Signals.TimerDescriptor])
            Errno.ThrowIfFailed(Epoll.Add(signal, EpollEvents.In | EpollEvents.EdgeTriggered, SignalToken), "epoll_ctl");
    }

    public Epoll Epoll { get; } = new();

    /// <summary>Lent to one connection at a time, for one receive.</summary>
    public byte[] ReceiveBuffer { get; } = GC.AllocateUninitializedArray<byte>(64 * 1024, pinned: true);

    public override void Dispose()
    {
        Epoll.Dispose();
        base.Dispose();
    }

    protected override void Poll(bool mayBlock)
    {
        int count = Epoll.Wait(mayBlock);
        Worker.Now = Server.ReadClock();
        for (int index = 0; index < count; index++)
        {
            (EpollEvents events, int token) = Epoll[index];
            if (token >= 0) ((EpollConnection?)Connections[token])?.OnEvents(events);
            else if (token != SignalToken) Accept(Ports[~token], Math.Min(count, MaxAcceptsPerRound));
        }
    }

    protected override void WatchPorts()
    {
        if (_watchesPorts == IsAccepting) return;

        _watchesPorts = !_watchesPorts;
        for (int index = 0; index < Ports.Length; index++)
        {
            int descriptor = Ports[index].Descriptor;
            if (_watchesPorts) Errno.ThrowIfFailed(Epoll.Add(descriptor, EpollEvents.In | EpollEvents.Exclusive, ~index), "epoll_ctl");
            else Epoll.Remove(descriptor);
        }
    }

    protected override LoopConnection CreateConnection(Listener listener, int socket) => new EpollConnection(this, listener, socket);

    // An accept that finds nothing costs more than a wait, since the kernel builds a socket before it looks.
    // So a quiet loop takes one per round, and a busy one takes more, to keep up with its other work.
    private void Accept(Port port, int budget)
    {
        for (int result = 0; budget > 0 && result >= 0; budget--) OnAccepted(port.Listener, result = LinuxSocket.Accept(port.Descriptor));
    }
}
