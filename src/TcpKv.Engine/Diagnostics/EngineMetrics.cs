using System.Diagnostics.Metrics;
using System.Text.Json;
using TcpKv.Engine.Core;
using TcpKv.Engine.Edge;

namespace TcpKv.Engine.Diagnostics;

/// <summary>The engine's instruments. All are observable, so a request pays only for additions to its own thread's <see cref="Traffic"/>.</summary>
internal sealed class EngineMetrics : IDisposable
{
    private readonly Instruments _instruments;

    public EngineMetrics(
        ServerContext server, ServerEdge edge, IReadOnlyList<LoopLoad> loads, Utilization? utilization,
        Func<IReadOnlyList<Listener>> ports, IMeterFactory? factory)
    {
        Instruments meter = _instruments = new Instruments(factory);
        WorkerRegistry workers = server.Workers;

        meter.Level("tcpkv.connections.open", () => server.Admission.Open, "{connection}", "Connections that are open.");
        meter.Level("tcpkv.connections.limit", () => server.Admission.MaxConnections, "{connection}", "MaxConnections in force.");
        meter.Level("tcpkv.connections.paused", () => workers.Sum().Paused, "{connection}", "Connections not being read, because of back-pressure.");
        meter.Total("tcpkv.connections.accepted", () => workers.SumTraffic().Total.Accepted, "{connection}", "Connections accepted.");
        meter.Total("tcpkv.connections.refused", () => server.Admission.Refused, "{connection}", "Connections closed at once, for lack of room.");
        meter.Totals("tcpkv.connections.closed", () => ByReason(server.Closes), "{connection}", "Connections closed, by reason.");
        meter.Total("tcpkv.received", () => workers.SumTraffic().Total.BytesReceived, "By", "Bytes received.");
        meter.Total("tcpkv.sent", () => workers.SumTraffic().Total.BytesSent, "By", "Bytes given to sockets to send.");
        meter.Level("tcpkv.buffers.used", () => server.BufferedBytes, "By", "Memory that connections hold, which counts against MaxBufferMb.");
        meter.Level("tcpkv.buffers.limit", () => server.Budget.Limit, "By", "MaxBufferMb in force.");
        meter.Levels("tcpkv.loop.connections", () => ByLoop(loads, load => load.Connections), "{connection}", "Connections on each loop.");
        meter.Gauges("tcpkv.loop.busy", () => ByLoop(loads, load => load.Busy), "The share of time, from 0 to 1, that each loop has lately been busy.");
        meter.Totals("tcpkv.handshakes.failed", () => ByCause(edge), "{connection}", "PROXY headers and TLS handshakes that failed, by cause.");

        meter.Levels("tcpkv.port.connections.open", () => ByPort(port => port.Accepted - port.Closed), "{connection}", "Open connections of each port.");
        meter.Totals("tcpkv.port.connections.accepted", () => ByPort(port => port.Accepted), "{connection}", "Connections that each port accepted.");
        meter.Totals("tcpkv.port.received", () => ByPort(port => port.BytesReceived), "By", "Bytes that each port received.");
        meter.Totals("tcpkv.port.sent", () => ByPort(port => port.BytesSent), "By", "Bytes that each port gave to sockets to send.");

        if (utilization is not null)
            meter.Gauges("tcpkv.dispatch.utilization", () => [new(utilization.Value)], "How near the application is to its capacity, from 0 to 1.");

        // Under Kestrel the engine sees bytes and no requests, and no transfer waits for a permit.
        if (server.Options.IsTransport) return;

        meter.Total("tcpkv.requests", () => workers.SumTraffic().Total.Requests, "{request}", "Requests handled.");
        meter.Totals("tcpkv.port.requests", () => ByPort(port => port.Requests), "{request}", "Requests that each port handled.");
        meter.Level("tcpkv.buffers.waiting", () => server.Budget.Waiting, "{connection}", "Large transfers that wait for memory.");

        // Ports that share a name share a series.
        IEnumerable<Measurement<long>> ByPort(Func<Traffic, long> read)
        {
            TrafficTable traffic = workers.SumTraffic();
            return ports().DistinctBy(port => port.Index).Select(port => Tagged(read(traffic.Read(port.Index)), "port", port.Options.Name));
        }
    }

    public void Dispose() => _instruments.Dispose();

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
