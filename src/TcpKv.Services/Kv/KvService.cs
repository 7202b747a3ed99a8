using System.Diagnostics.Metrics;
using Microsoft.Extensions.DependencyInjection;
using TcpKv.Engine;
using TcpKv.Services.Hosting;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Kv;

/// <summary>Adds the store, which CoTCP shares, and the KV port.</summary>
internal static class KvService
{
    public static void Add(ServerSetup setup)
    {
        setup.Services.AddSingleton(_ => new KeyValueStore((long)setup.Options.MaxMemoryMb << 20));
        setup.Listen(setup.Options.Port, new ListenerOptions { Name = "KV" }, services =>
        {
            var store = services.GetRequiredService<KeyValueStore>();
            StoreMetrics.Publish(store, services.GetRequiredService<IMeterFactory>());

            var handler = new KvHandler(store);
            var delay = TimeSpan.FromMilliseconds(setup.Options.ResponseDelayMs);
            return () => delay == TimeSpan.Zero ? handler : new DelayedKvHandler(handler, delay);
        });
    }
}
