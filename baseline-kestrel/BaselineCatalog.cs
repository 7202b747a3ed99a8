using TcpKv.Services.Hosting;

namespace TcpKv.KestrelBaseline;

/// <summary>All that sets the baseline apart from the server: Kestrel moves the bytes, and ASP.NET takes the heartbeats.</summary>
internal static partial class BaselineCatalog
{
    public static void AddAll(ServerSetup setup)
    {
        KestrelModel.Use(setup.Options.Engine);
        AddHeartbeatEndpoint(setup);
    }

    static partial void AddHeartbeatEndpoint(ServerSetup setup);
}
