using System.Diagnostics;
using TcpKv.Cli.Reports;
using TcpKv.Wire;

namespace TcpKv.Cli.Compare;

/// <summary>tseep's stress test: how long a crowd takes to connect and do one round each.</summary>
internal sealed class ArrivalTrial(int clients) : Trial
{
    public static readonly Metric Time = new("arrivalMilliseconds", "time to serve them all", "ms", Better.Lower, "Time");
    public static readonly Metric CpuPerClient = new("serverCpuMicrosecondsPerClient", "server CPU per client", "µs", Better.Lower, "CPU/client");

    public override string Description => $"{Wording.Count(clients, "client")} connect at once, and each writes and reads a key and value of 255 bytes.";

    public override int Connections => clients;

    public override double EstimateSeconds(double sliceSeconds) => 0.05 + (clients / 8000.0);

    public override async Task<Reading> RunAsync(Slice slice, CancellationToken cancellation)
    {
        using var crowd = new Crowd(slice.Server.EndPoint, KvFrame.MaxKeyBytes);
        CpuMeter meter = slice.NewMeter();
        meter.Start();
        long start = Stopwatch.GetTimestamp();
        int unserved = await crowd.ArriveAsync(clients, keys: clients, cancellation);
        TimeSpan elapsed = Stopwatch.GetElapsedTime(start);
        meter.Stop();

        Reading reading = meter.AddTo(new Reading { [Metrics.Unserved] = unserved }, requests: 2L * (clients - unserved));
        if (unserved == 0)
            (reading[Time], reading[CpuPerClient]) = (elapsed.TotalMilliseconds, 2 * reading.GetValueOrDefault(Metrics.CpuPerRequest, double.NaN));
        return reading;
    }
}
