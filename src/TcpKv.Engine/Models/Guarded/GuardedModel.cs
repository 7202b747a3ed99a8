using TcpKv.Engine.Core;

namespace TcpKv.Engine.Models.Guarded;

/// <summary>The base of the models in which several threads can reach one connection. It lists them and keeps their time.</summary>
internal abstract class GuardedModel(ServerContext server) : Model(server)
{
    private readonly HashSet<GuardedConnection> _connections = [];

    public DeadlineThread Deadlines { get; } = new(server);

    public void Add(GuardedConnection connection)
    {
        lock (_connections) _connections.Add(connection);
    }

    public void Remove(GuardedConnection connection)
    {
        lock (_connections) _connections.Remove(connection);
    }

    public override void ScheduleAllConnections()
    {
        lock (_connections)
        {
            foreach (GuardedConnection connection in _connections) connection.Schedule();
        }
    }

    public override void Dispose() => Deadlines.Dispose();
}
