using TcpKv.Services.Kv;

namespace TcpKv.Services.Hosting;

internal static partial class ServiceCatalog
{
    static partial void AddKv(ServerSetup setup) => KvService.Add(setup);
}
