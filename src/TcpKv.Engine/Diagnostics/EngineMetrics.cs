using System.Diagnostics.Metrics;
using System.Text.Json;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;

namespace TcpKv.Engine.Diagnostics;

/// <summary>The engine's instruments. All are observable, so a request pays only for its own thread's <see cref="Counters"/>.</summary>
internal sealed class EngineMetrics : IDisposable
{
    private const string MeterName = "TcpKv.Engine";

    private readonly Meter? _ownMeter;

    public EngineMetrics(
        ServerContext server, ServerEdge edge, IReadOnlyList<LoopLoad> loads, Func<IReadOnlyList<Listener>> ports, IMeterFactory? factory)
    {
        Meter meter = factory?.Create(MeterName) ?? (_ownMeter = new Meter(MeterName));
        WorkerRegistry workers = server.Workers;

        meter.CreateObservableUpDownCounter("tcpkv.connections.open", () => server.Admission.Open, "{connection}", "Connections that are open.");
        meter.CreateObservableUpDownCounter("tcpkv.connections.limit", () => server.Admission.MaxConnections, "{connection}", "MaxConnections in force.");
        meter.CreateObservableUpDownCounter("tcpkv.connections.paused", () => workers.Sum().Paused, "{connection}", "Connections not being read, because of back-pressure.");
        meter.CreateObservableCounter("tcpkv.connections.accepted", () => workers.SumTraffic().Total.Accepted, "{connection}", "Connections accepted.");
        meter.CreateObservableCounter("tcpkv.connections.refused", () => server.Admission.Refused, "{connection}", "Connections closed at once, for lack of room.");
        meter.CreateObservableCounter("tcpkv.connections.closed", () => ByReason(server.Closes), "{connection}", "Connections closed, by reason.");
        meter.CreateObservableCounter("tcpkv.requests", () => workers.SumTraffic().Total.Requests, "{request}", "Requests handled.");
        meter.CreateObservableCounter("tcpkv.received", () => workers.SumTraffic().Total.BytesReceived, "By", "Bytes received.");
        meter.CreateObservableCounter("tcpkv.sent", () => workers.SumTraffic().Total.BytesSent, "By", "Bytes given to sockets to send.");
        meter.CreateObservableUpDownCounter("tcpkv.buffers.used", () => server.BufferedBytes, "By", "Memory that connections hold, which counts against MaxBufferMb.");
        meter.CreateObservableUpDownCounter("tcpkv.buffers.limit", () => server.Budget.Limit, "By", "MaxBufferMb in force.");
        meter.CreateObservableUpDownCounter("tcpkv.buffers.waiting", () => server.Budget.Waiting, "{connection}", "Large transfers that wait for memory.");
        meter.CreateObservableUpDownCounter("tcpkv.loop.connections", () => ByLoop(loads, load => load.Connections), "{connection}", "Connections on each loop.");
        meter.CreateObservableGauge("tcpkv.loop.busy", () => ByLoop(loads, load => load.Busy), null, "The share of time, from 0 to 1, that each loop has lately been busy.");
        meter.CreateObservableCounter("tcpkv.handshakes.failed", () => ByCause(edge), "{connection}", "PROXY headers and TLS handshakes that failed, by cause.");

        meter.CreateObservableUpDownCounter("tcpkv.port.connections.open", () => ByPort(port => port.Accepted - port.Closed), "{connection}", "Open connections of each port.");
        meter.CreateObservableCounter("tcpkv.port.connections.accepted", () => ByPort(port => port.Accepted), "{connection}", "Connections that each port accepted.");
        meter.CreateObservableCounter("tcpkv.port.requests", () => ByPort(port => port.Requests), "{request}", "Requests that each port handled.");
        meter.CreateObservableCounter("tcpkv.port.received", () => ByPort(port => port.BytesReceived), "By", "Bytes that each port received.");
        meter.CreateObservableCounter("tcpkv.port.sent", () => ByPort(port => port.BytesSent), "By", "Bytes that each port gave to sockets to send.");

        // Ports that share a name share a series.
        IEnumerable<Measurement<long>> ByPort(Func<Traffic, long> read)
        {
            TrafficTable traffic = workers.SumTraffic();
            return ports().DistinctBy(port => port.Index).Select(port => Tagged(read(traffic.Read(port.Index)), "port", port.Options.Name));
        }
    }

    public void Dispose() => _ownMeter?.Dispose();

    private static IEnumerable<Measurement<long>> ByReason(CloseCounts closes) =>
        Enum.GetValues<CloseReason>().Select(reason =>
            Tagged(closes[reason], "reason", TagOf(reason)));

    private static IEnumerable<Measurement<long>> ByCause(ServerEdge edge) =>
        Enum.GetValues<HandshakeFault>().Select(fault => Tagged(edge.FailedHandshakes(fault), "cause", TagOf(fault)));

    private static string TagOf(Enum value) => JsonNamingPolicy.SnakeCaseLower.ConvertName(value.ToString());

    private static IEnumerable<Measurement<T>> ByLoop<T>(IReadOnlyList<LoopLoad> loads, Func<LoopLoad, T> read) where T : struct =>
        loads.Select((load, index) => Tagged(read(load), "loop", index));

    private static Measurement<T> Tagged<T>(T value, string tag, object tagValue) where T : struct =>
        new(value, new KeyValuePair<string, object?>(tag, tagValue));
}
