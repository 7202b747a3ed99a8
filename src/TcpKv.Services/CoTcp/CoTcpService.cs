using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;
using TcpKv.Storage.Store;

namespace TcpKv.Services.CoTcp;

internal static class CoTcpService
{
    // Left alone, the kernel queues megabytes of a large reply, and a small one waits behind them.
    private static readonly ListenerOptions Listener = new() { Name = "CoTCP", KernelSendQueueBytes = 64 * 1024 };

    public static void Add(ServerSetup setup)
    {
        if (setup.Options.CoTcpPort.IsOff)
            return;

        setup.Listen(ServicePortName.CoTcpPort, Listener, (services, engine) =>
        {
            // The engine's pool is bounded by the memory available. The runtime's would keep large arrays for every thread that has used one.
            var delay = TimeSpan.FromMilliseconds(setup.Options.ResponseDelayMs);
            var settings = new CoTcpSettings(services.GetRequiredService<KeyValueStore>(), setup.Options.MaxValueBytes, delay, engine.Context.Budget.SharedPool);
            return () => new CoTcpHandler(settings);
        });
    }
}
