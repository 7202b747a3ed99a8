using System.Diagnostics.Metrics;
using TcpKv.Storage.Store;

namespace TcpKv.Services.Kv;

/// <summary>Publishes the store's size. The figures are read when scraped, so requests pay nothing for them.</summary>
internal static class StoreMetrics
{
    public static void Publish(KeyValueStore store, IMeterFactory meters)
    {
        Meter meter = meters.Create("TcpKv.Services");
        meter.CreateObservableGauge("tcpkv.store.keys", () => store.Count, "{key}", "Keys in the store.");
        meter.CreateObservableGauge("tcpkv.store.used", () => store.UsedBytes, "By", "Memory that entries and their index take.");
        meter.CreateObservableGauge("tcpkv.store.capacity", () => store.CapacityBytes, "By", "The use at which writes that need room are refused.");
        meter.CreateObservableGauge("tcpkv.store.resident", () => store.ResidentBytes, "By", "Memory that the store has taken from the system.");
    }
}
