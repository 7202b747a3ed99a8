using TcpKv.Services.CoTcp;

namespace TcpKv.Services.Hosting;

internal static partial class ServiceCatalog
{
    static partial void AddCoTcp(ServerSetup setup) => CoTcpService.Add(setup);
}
