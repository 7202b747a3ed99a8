using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Services.Hosting;
using TcpKv.Services.Options;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Kv;

/// <summary>Adds the store, which CoTCP shares, and the KV port.</summary>
internal static class KvService
{
    public static void Add(ServerSetup setup)
    {
        if (!setup.Options.HasStore)
            return;

        long maxBytes = (long)setup.Options.MaxMemoryMb << 20;
        setup.Services.AddSingleton(services => new KeyValueStore(maxBytes, setup.Options.Eviction, services.GetRequiredService<TimeProvider>()));
        setup.Services.AddHostedService<StoreUpkeep>();
        setup.Listen(ServicePortName.Port, new ListenerOptions { Name = "KV" }, (services, _) =>
        {
            var handler = new KvHandler(services.GetRequiredService<KeyValueStore>());
            var delay = TimeSpan.FromMilliseconds(setup.Options.ResponseDelayMs);
            return () => delay == TimeSpan.Zero ? handler : new DelayedKvHandler(handler, delay);
        });
    }
}
