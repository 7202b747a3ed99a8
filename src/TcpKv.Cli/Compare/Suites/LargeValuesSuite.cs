using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class LargeValuesSuite : Suite
{
    public override string Name => "LargeValues";

    public override string Description => "Values of 4 KiB to 1 MiB over CoTCP, read and written. Here copying costs more than system calls.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Workload workload = WorkloadOf(new Workload { Protocol = LoadProtocol.CoTcp, Connections = 16, Keys = 16 }, run);
        return from readShare in Points(run.Settings.ReadShare, 1, 0)
               from bytes in Points(run.Settings.ValueBytes, 4 << 10, 64 << 10, 1 << 20)
               select Point(workload with { ReadShare = readShare, ValueBytes = bytes }, run);
    }

    private static Scenario Point(Workload workload, CompareRun run)
    {
        string title = workload.ReadShare switch { 1 => "Reads", 0 => "Writes", _ => "Reads and writes" };
        double kibibytes = workload.ValueBytes / 1024.0;
        return Scenario.Of($"{title} of {Wording.Number(kibibytes)} KiB", new LoadTrial(workload), run.Models(Contenders.OnePerDesign), run.ScheduleOf(new(7, 0.3))) with
        {
            Sweep = new SweepPoint(title, "KiB in a value", kibibytes),
            Headline = workload is { ReadShare: 1, ValueBytes: 64 << 10 },
            RankBy = Metrics.CpuPerRequest,
        };
    }
}
