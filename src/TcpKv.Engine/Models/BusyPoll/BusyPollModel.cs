using System.Buffers;
using System.Net.Sockets;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models.BusyPoll;

/// <summary>The textbook step before an event loop: one thread asks every socket in turn, and so burns a core even when idle.</summary>
internal sealed class BusyPollModel(ServerContext server) : Model(server)
{
    private const int ReceiveBytes = 64 * 1024;
    private const int AcceptsPerPass = 64;

    private readonly List<BusyPollConnection> _connections = [];
    private volatile bool _isStopped;

    // Every connection gets a turn on every pass anyway.
    public override void NudgeConnections() { }

    public override void Dispose() => _isStopped = true;

    protected override void StartAccepting()
    {
        foreach (Listener listener in Listeners) listener.Socket.Blocking = false;
        new Thread(Spin) { Name = "TcpKv poll", IsBackground = true }.UnsafeStart();
    }

    private static bool HasClient(Listener listener)
    {
        try
        {
            return listener.Server.Phase == ServerPhase.Running && listener.Socket.Poll(0, SelectMode.SelectRead);
        }
        catch (Exception error) when (error is SocketException or ObjectDisposedException)
        {
            return false;
        }
    }

    private void Spin()
    {
        Worker worker = Server.Workers.Add(ArrayPool<byte>.Shared, isShared: true);
        byte[] buffer = new byte[ReceiveBytes];
        while (!_isStopped)
        {
            worker.Now = Server.ReadClock();
            for (int index = 0; index < Listeners.Count; index++) Accept(Listeners[index], worker);
            foreach (BusyPollConnection connection in _connections) connection.Poll(worker, buffer);
            _connections.RemoveAll(connection => connection.State == ConnectionState.Closed);
        }
        Server.Workers.Retire(worker);
    }

    private void Accept(Listener listener, Worker worker)
    {
        for (int budget = AcceptsPerPass; budget > 0 && HasClient(listener) && listener.AcceptAndAdmit() is { } socket; budget--)
        {
            socket.Blocking = false;
            _connections.Add(new BusyPollConnection(listener, socket));
            _connections[^1].Start(worker);
        }
    }
}
