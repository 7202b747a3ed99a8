using System.Diagnostics;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class FanOutSuite : Suite
{
    private static readonly App Server = new("", [FanOutServerCommand.Name, "--Port", AppPorts.Main]) { IsOwn = true };

    // Ten thousand threads would take longer to start than the rest of the suite.
    private static readonly Contender[] Usual = [.. Contenders.OnePerDesign.Except([Contenders.ThreadPerConnection])];

    public override string Name => "FanOut";

    public override string Description => "One message to every connection, through ConnectionGroup.Broadcast. A request here is one delivery.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        int connections = WorkloadOf(new Workload { Connections = 10_000 }, run).Connections;
        IEnumerable<Contender> contenders = run.Models(Usual).Select(Server.On);
        yield return Scenario.Of($"One message to {Wording.Count(connections, "connection")}", new FanOutTrial(connections), contenders, run.ScheduleOf(new(14, 0.5))) with
        {
            Headline = true,
            RankBy = Metrics.CpuPerRequest,
        };
    }

    private sealed class FanOutTrial(int connections) : Trial
    {
        public override string Description =>
            $"A message of {FanOutLoop.MessageBytes} bytes to {Wording.Count(connections, "connection")}, and the next when all have it.";

        public override int Connections => connections;

        public override Task<Reading> RunAsync(Slice slice, CancellationToken cancellation) => Task.Run(
            async () =>
            {
                using var loop = new FanOutLoop(connections);
                loop.Join(slice.Server.EndPoint, cancellation);

                // The first message makes each connection's buffers.
                loop.Broadcast(TimeSpan.Zero, cancellation);
                await slice.Server.WaitUntilIdleAsync(cancellation);
                return Measure(loop, slice, cancellation);
            },
            cancellation);

        private static Reading Measure(FanOutLoop loop, Slice slice, CancellationToken cancellation)
        {
            CpuMeter meter = slice.NewMeter();
            meter.Start();
            long start = Stopwatch.GetTimestamp();
            Tally tally = loop.Broadcast(slice.Duration, cancellation);
            var reading = new Reading { [Metrics.Rate] = tally.Answered / Stopwatch.GetElapsedTime(start).TotalSeconds };
            meter.Stop();
            return meter.AddTo(reading.WithLatency(tally.Latency), tally.Answered);
        }
    }
}
