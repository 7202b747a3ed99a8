using TcpKv.Services.Heartbeat;

namespace TcpKv.Services.Hosting;

internal static partial class ServiceCatalog
{
    static partial void AddHeartbeat(ServerSetup setup) => HeartbeatService.Add(setup);
}
