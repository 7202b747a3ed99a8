using System.Diagnostics.Metrics;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Kv;

/// <summary>Publishes the store's size and counts. The figures are read when scraped.</summary>
internal static class StoreMetrics
{
    public static void Publish(KeyValueStore store, IMeterFactory meters)
    {
        Meter meter = meters.Create("TcpKv.Services");
        meter.CreateObservableGauge("tcpkv.store.keys", () => store.Count, "{key}", "Keys in the store.");
        meter.CreateObservableGauge("tcpkv.store.used", () => store.UsedBytes, "By", "Memory that entries and their index take.");
        meter.CreateObservableGauge("tcpkv.store.capacity", () => store.CapacityBytes, "By", "The use at which writes that need room evict, or are refused.");
        meter.CreateObservableGauge("tcpkv.store.resident", () => store.ResidentBytes, "By", "Memory that the store has taken from the system.");
        meter.CreateObservableGauge("tcpkv.store.detached", () => store.DetachedBytes, "By", "Values that have left the store, but that replies still hold.");

        Count("tcpkv.store.hits", StoreEvent.Hit, "{read}", "Reads that found their key.");
        Count("tcpkv.store.misses", StoreEvent.Miss, "{read}", "Reads of a missing or expired key.");
        Count("tcpkv.store.expired_keys", StoreEvent.Expired, "{key}", "Keys removed because their time was over.");
        Count("tcpkv.store.evicted_keys", StoreEvent.Evicted, "{key}", "Keys removed to make room.");
        Count("tcpkv.store.refused_writes", StoreEvent.Refused, "{write}", "Writes refused for lack of room.");

        void Count(string name, StoreEvent kind, string unit, string description) =>
            meter.CreateObservableCounter(name, () => store.Counters.Total(kind), unit, description);
    }
}
