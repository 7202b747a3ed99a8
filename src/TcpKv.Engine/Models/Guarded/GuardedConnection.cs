using System.Net;
using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Interop;

namespace TcpKv.Engine.Models.Guarded;

/// <summary>A connection on a <see cref="System.Net.Sockets.Socket"/> that any thread may drive while it holds <see cref="Gate"/>.</summary>
internal abstract class GuardedConnection(GuardedModel model, Listener listener, Socket socket)
    : Connection(listener), ISocketProbe, IThreadPoolWorkItem
{
    public sealed override ISocketProbe Probe => this;

    public sealed override int DescriptorForLease => (int)Socket.SafeHandle.DangerousGetHandle();

    protected Socket Socket { get; } = socket;

    protected sealed override Socket ModelSocket => Socket;

    /// <summary>The connection is its own lock, which costs no object. Nothing outside the models can reach it.</summary>
    protected object Gate => this;

    protected abstract bool IsReceiving { get; }

    public PeerState ReadPeerState() => Socket.ReadPeerState(IsReceiving);

    public virtual bool HasUnreadInput() => Socket.HasUnreadInput();

    public Delivery? ReadDelivery() => Delivery.From(Socket.ReadTcpInfo());

    void IThreadPoolWorkItem.Execute() => RunScheduled(Server.Workers.ForCurrentThread());

    public void RunScheduled(Worker worker)
    {
        lock (Gate)
        {
            // The wait for the lock may have been long.
            worker.Now = Server.ReadClock();
            BeginScheduledRun();
            Continue(worker);
        }
    }

    /// <summary>Starts the connection. The caller holds <see cref="Gate"/>.</summary>
    protected void Open(Worker worker)
    {
        model.Add(this);
        Start(worker);
    }

    /// <summary>Calls <see cref="Connection.Advance"/>, and starts whatever that has made possible. The caller holds <see cref="Gate"/>.</summary>
    protected abstract void Continue(Worker worker);

    protected abstract void DisposeSocket(bool reset);

    protected sealed override void CloseSocket(bool reset)
    {
        model.Remove(this);
        ApplicationSocket? shared = TakeBackSocket();
        DisposeSocket(reset);
        shared?.CloseOnPool();
    }

    public override bool TryShutdownSend()
    {
        Socket.ShutdownSend();
        return true;
    }

    protected override void Enqueue() => ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);

    protected sealed override void ArmDeadline(long due) => model.Deadlines.Set(this, due);

    protected sealed override IPEndPoint? FindRemoteEndPoint() => Socket.FindRemoteEndPoint();
}
