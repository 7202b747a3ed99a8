using System.Net.Sockets;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models.Guarded;

/// <summary>A connection that any thread may drive while it holds <see cref="Gate"/>.</summary>
internal abstract class GuardedConnection(GuardedModel model, Listener listener, Socket socket)
    : SocketConnection(listener, socket), IThreadPoolWorkItem
{
    /// <summary>The connection is its own lock, which costs no object. Nothing outside the models can reach it.</summary>
    protected object Gate => this;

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

    protected sealed override void CloseSocket(bool reset)
    {
        model.Remove(this);
        base.CloseSocket(reset);
    }

    protected override void Enqueue() => ThreadPool.UnsafeQueueUserWorkItem(this, preferLocal: false);

    protected sealed override void ArmDeadline(long due) => model.Deadlines.Set(this, due);
}
