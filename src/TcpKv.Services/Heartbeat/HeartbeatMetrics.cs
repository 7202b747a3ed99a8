using System.Diagnostics.Metrics;

namespace TcpKv.Services.Heartbeat;

/// <summary>Publishes how many devices are online and offline, and how many heartbeats were refused.</summary>
internal sealed class HeartbeatMetrics
{
    private readonly Counter<long> _refusals;

    public HeartbeatMetrics(DeviceTable devices, IMeterFactory meters)
    {
        Meter meter = meters.Create("TcpKv.Services");
        _refusals = meter.CreateCounter<long>("tcpkv.heartbeat.refusals", "{request}", "Heartbeats refused, by HTTP status code.");
        meter.CreateObservableGauge("tcpkv.heartbeat.devices", () => CountByStatus(devices), "{device}", "Known devices, by status.");
    }

    public void CountRefusal(Refusal refusal) => _refusals.Add(1, new KeyValuePair<string, object?>("code", (int)refusal.Status));

    private static Measurement<long>[] CountByStatus(DeviceTable devices)
    {
        (long online, long offline) = devices.CountByStatus();
        return [new(online, new KeyValuePair<string, object?>("status", "online")), new(offline, new KeyValuePair<string, object?>("status", "offline"))];
    }
}
