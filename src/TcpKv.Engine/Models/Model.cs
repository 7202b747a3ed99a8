using TcpKv.Engine.Core;
using TcpKv.Engine.Diagnostics;
using TcpKv.Engine.Edge.Listening;

namespace TcpKv.Engine.Models;

/// <summary>An I/O model: it accepts sockets, and moves bytes and time for a <see cref="Connection"/> on each.</summary>
internal abstract class Model(ServerContext server) : IDisposable
{
    /// <summary>A connection that can't be accepted stays queued, so trying again at once would spin.</summary>
    public static readonly TimeSpan AcceptPause = TimeSpan.FromMilliseconds(100);

    public ServerContext Server { get; } = server;

    public virtual IReadOnlyList<LoopLoad> Loads => [];

    protected IReadOnlyList<ListenSocket> Sockets { get; private set; } = [];

    /// <summary>Starts accepting on listeners that are already bound.</summary>
    public virtual void Start(IReadOnlyList<Listener> listeners)
    {
        Server.Budget.ScheduleAllConnections = ScheduleAllConnections;
        foreach (Listener listener in listeners) Add(listener);
    }

    /// <summary>Starts accepting on one more. One thread at a time may add and remove.</summary>
    public void Add(Listener listener)
    {
        Sockets = [.. Sockets, .. listener.Sockets];
        foreach (ListenSocket socket in listener.Sockets) StartAccepting(socket);
    }

    /// <summary>Frees a port. Its connections go on.</summary>
    public Task RemoveAsync(Listener listener)
    {
        Sockets = [.. Sockets.Except(listener.Sockets)];
        foreach (ListenSocket socket in listener.Sockets) Remove(socket);
        return Task.WhenAll(listener.Sockets.Select(ReleaseAsync));
    }

    /// <summary>Frees the ports.</summary>
    public void StopAccepting()
    {
        foreach (ListenSocket socket in Sockets) Remove(socket);
    }

    /// <summary>Schedules every connection, so that it sees the server's new phase.</summary>
    public abstract void ScheduleAllConnections();

    /// <summary>Ends the model's threads, once its connections have closed.</summary>
    public abstract void Dispose();

    protected abstract void StartAccepting(ListenSocket port);

    protected virtual void StopAccepting(ListenSocket port) => port.Close();

    /// <summary>Closes a socket that <see cref="StopAccepting(ListenSocket)"/> had to leave open.</summary>
    protected virtual Task ReleaseAsync(ListenSocket port) => Task.CompletedTask;

    private void Remove(ListenSocket socket)
    {
        if (socket.IsRemoved) return;

        socket.IsRemoved = true;
        socket.RemoveFile();
        StopAccepting(socket);
    }
}
