namespace TcpKv.Engine;

/// <summary>Which loop gets a new connection, on <see cref="IoModel.MultiLoop"/> and <see cref="IoModel.IoUring"/>.</summary>
public enum Balancer
{
    /// <summary>The loop with the fewest connections, weighted by how busy it has lately been.</summary>
    LeastLoaded,

    /// <summary>Each loop in turn.</summary>
    RoundRobin,
}
