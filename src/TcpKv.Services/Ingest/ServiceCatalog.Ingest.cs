using TcpKv.Services.Ingest;

namespace TcpKv.Services.Hosting;

internal static partial class ServiceCatalog
{
    static partial void AddIngest(ServerSetup setup) => IngestService.Add(setup);
}
