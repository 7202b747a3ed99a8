using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Services.Hosting;

namespace TcpKv.KestrelBaseline;

/// <summary>All that sets the baseline apart from the server: Kestrel moves the bytes, and ASP.NET takes the heartbeats.</summary>
internal static class Baseline
{
    public static ServerEdition Edition { get; } = new(
        "the Kestrel baseline", "The TcpKv services on Kestrel: the baseline that the I/O models are compared with.")
    {
        FixedModel = IoModel.Kestrel,
        Extend = Add,
    };

    private static void Add(ServerSetup setup)
    {
        setup.Options.Engine.Model = IoModel.Kestrel;
        setup.ConfigureEngine = engine => engine.AddKestrelModel();
        HeartbeatEndpoint.Add(setup);
    }
}
