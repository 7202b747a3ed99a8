using TcpKv.Services.Hosting;

namespace TcpKv.KestrelBaseline;

internal static partial class BaselineCatalog
{
    static partial void AddHeartbeatEndpoint(ServerSetup setup) => HeartbeatEndpoint.Add(setup);
}
