using System.Diagnostics.Metrics;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;

namespace TcpKv.Services.Heartbeat;

/// <summary>Adds the device table with its admin routes, and the heartbeat port.</summary>
internal static class HeartbeatService
{
    public const string Name = "Heartbeat";

    public static void Add(ServerSetup setup)
    {
        ServerOptions options = setup.Options;
        if (options.HeartbeatPort.IsOff)
            return;

        setup.Services.AddSingleton(services =>
            new DeviceTable(options.MaxDevices, TimeSpan.FromSeconds(options.OfflineAfterSeconds), services.GetRequiredService<TimeProvider>()));
        setup.Services.AddSingleton(services =>
            new HeartbeatMetrics(services.GetRequiredService<DeviceTable>(), services.GetRequiredService<IMeterFactory>()));
        setup.MapAdmin((routes, server) => new DeviceRoutes(server.GetRequiredService<DeviceTable>()).Map(routes));

        setup.Listen(ServicePortName.HeartbeatPort, new ListenerOptions { Name = Name, ShortLived = !options.HeartbeatKeepAlive }, (services, _) =>
        {
            var context = new HeartbeatContext(
                services.GetRequiredService<DeviceTable>(),
                new HeartbeatReplies(services.GetRequiredService<TimeProvider>()),
                services.GetRequiredService<HeartbeatMetrics>().CountRefusal,
                options.HeartbeatKeepAlive,
                options.MaxRequestSizeInByte,
                options.Security.HeartbeatToken);
            return () => new HeartbeatHandler(context);
        });
    }
}
