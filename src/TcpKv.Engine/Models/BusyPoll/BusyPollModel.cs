using System.Net.Sockets;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Models.BusyPoll;

/// <summary>The textbook step before an event loop: one thread asks every socket in turn, and so burns a core even when idle.</summary>
internal sealed class BusyPollModel(ServerContext server) : Model(server)
{
    private const int ReceiveBytes = 64 * 1024;
    private const int AcceptsPerPass = 64;

    private readonly List<BusyPollConnection> _connections = [];
    private volatile bool _isStopped;

    // Every connection runs on every pass anyway.
    public override void ScheduleAllConnections() { }

    public override void Dispose() => _isStopped = true;

    public override void Start(IReadOnlyList<Listener> listeners)
    {
        base.Start(listeners);
        new Thread(Spin) { Name = "TcpKv poll", IsBackground = true }.UnsafeStart();
    }

    protected override void StartAccepting(ListenSocket port) => port.Socket.Blocking = false;

    private static bool HasClient(ListenSocket port) => port.IsAccepting && port.Socket.HasUnreadInput();

    private void Spin()
    {
        Worker worker = Server.Workers.Add(Server.Budget.SharedPool, isShared: true);
        byte[] buffer = new byte[ReceiveBytes];
        while (!_isStopped)
        {
            worker.Now = Server.ReadClock();
            for (int index = 0; index < Sockets.Count; index++) Accept(Sockets[index], worker);
            foreach (BusyPollConnection connection in _connections) connection.Poll(worker, buffer);
            _connections.RemoveAll(connection => connection.IsSocketClosed);
        }
        Server.Workers.Retire(worker);
    }

    private void Accept(ListenSocket port, Worker worker)
    {
        for (int budget = AcceptsPerPass; budget > 0 && HasClient(port) && port.AcceptAndAdmit() is { } socket; budget--)
        {
            socket.Blocking = false;
            _connections.Add(new BusyPollConnection(port.Listener, socket));
            _connections[^1].Start(worker);
        }
    }
}
