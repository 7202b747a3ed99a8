using TcpKv.Services.Hosting;

namespace TcpKv.KestrelBaseline;

/// <summary>All that sets the baseline apart from the server: Kestrel moves the bytes, and ASP.NET takes the heartbeats.</summary>
internal static class Baseline
{
    public static void Add(ServerSetup setup)
    {
        KestrelModel.Use(setup.Options.Engine);
        HeartbeatEndpoint.Add(setup);
    }
}
