using System.Diagnostics.Metrics;
using System.Text.Json;
using TcpKv.Engine.Core;

namespace TcpKv.Engine.Diagnostics;

/// <summary>The engine's instruments. All are observable, so a request pays only for its own thread's <see cref="Counters"/>.</summary>
internal sealed class EngineMetrics : IDisposable
{
    private const string MeterName = "TcpKv.Engine";

    private readonly Meter? _ownMeter;

    public EngineMetrics(ServerContext server, IReadOnlyList<LoopLoad> loads, IMeterFactory? factory)
    {
        Meter meter = factory?.Create(MeterName) ?? (_ownMeter = new Meter(MeterName));
        WorkerRegistry workers = server.Workers;

        meter.CreateObservableUpDownCounter("tcpkv.connections.open", () => server.Admission.Open, "{connection}", "Connections that are open.");
        meter.CreateObservableUpDownCounter("tcpkv.connections.limit", () => server.Admission.MaxConnections, "{connection}", "MaxConnections in force.");
        meter.CreateObservableUpDownCounter("tcpkv.connections.paused", () => workers.Sum().Paused, "{connection}", "Connections not being read, because of back-pressure.");
        meter.CreateObservableCounter("tcpkv.connections.accepted", () => workers.Sum().Accepted, "{connection}", "Connections accepted.");
        meter.CreateObservableCounter("tcpkv.connections.refused", () => server.Admission.Refused, "{connection}", "Connections closed at once, for lack of room.");
        meter.CreateObservableCounter("tcpkv.connections.closed", () => ByReason(server.Closes), "{connection}", "Connections closed, by reason.");
        meter.CreateObservableCounter("tcpkv.requests", () => workers.Sum().Requests, "{request}", "Requests handled.");
        meter.CreateObservableCounter("tcpkv.received", () => workers.Sum().BytesReceived, "By", "Bytes received.");
        meter.CreateObservableCounter("tcpkv.sent", () => workers.Sum().BytesSent, "By", "Bytes given to sockets to send.");
        meter.CreateObservableUpDownCounter("tcpkv.buffers.used", () => server.BufferedBytes, "By", "Memory that connections hold, which counts against MaxBufferMb.");
        meter.CreateObservableUpDownCounter("tcpkv.buffers.limit", () => server.Budget.Limit, "By", "MaxBufferMb in force.");
        meter.CreateObservableUpDownCounter("tcpkv.buffers.waiting", () => server.Budget.Transfers.Waiting, "{connection}", "Large transfers that wait for their turn.");
        meter.CreateObservableUpDownCounter("tcpkv.loop.connections", () => ByLoop(loads, load => load.Connections), "{connection}", "Connections on each loop.");
        meter.CreateObservableGauge("tcpkv.loop.busy", () => ByLoop(loads, load => load.Busy), null, "The share of time, from 0 to 1, that each loop has lately been busy.");
    }

    public void Dispose() => _ownMeter?.Dispose();

    private static IEnumerable<Measurement<long>> ByReason(CloseCounts closes) =>
        Enum.GetValues<CloseReason>().Select(reason =>
            Tagged(closes[reason], "reason", JsonNamingPolicy.SnakeCaseLower.ConvertName(reason.ToString())));

    private static IEnumerable<Measurement<T>> ByLoop<T>(IReadOnlyList<LoopLoad> loads, Func<LoopLoad, T> read) where T : struct =>
        loads.Select((load, index) => Tagged(read(load), "loop", index));

    private static Measurement<T> Tagged<T>(T value, string tag, object tagValue) where T : struct =>
        new(value, new KeyValuePair<string, object?>(tag, tagValue));
}
