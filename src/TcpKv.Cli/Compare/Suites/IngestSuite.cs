using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class IngestSuite : Suite
{
    private const int Batch = 1024;

    private readonly string _logs = Path.Combine(Path.GetTempPath(), $"tcpkv-ingest-{Guid.NewGuid():N}");

    public override string Name => "Ingest";

    public override string Description =>
        "Small messages, each acknowledged in lock step or many at once every 5 ms; a request here is one message. It follows David Beck's experiments in Elixir.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Refuse(nameof(Workload.Window), run.Settings.Window is not null);
        Workload workload = WorkloadOf(new Workload { Protocol = LoadProtocol.Ingest, Pipeline = Batch, ValueBytes = 5 }, run);
        return from logged in (bool[])[false, true]
               from clients in Points(run.Settings.Connections, 1, 2, 3)
               select Point(workload with { Connections = clients }, logged, run);
    }

    public override async Task RunAsync(CompareRun run, SuiteResult result, CancellationToken cancellation)
    {
        Directory.CreateDirectory(_logs);
        try
        {
            result.Notes.Add($"The logs were written to the temporary folder, on {new DriveInfo(_logs).DriveFormat}.");
            await base.RunAsync(run, result, cancellation);
        }
        finally
        {
            Directory.Delete(_logs, recursive: true);
        }
    }

    private Scenario Point(Workload batched, bool logged, CompareRun run)
    {
        (string Name, Workload Workload, string[] Options)[] ways =
        [
            ("Lock step", batched with { Pipeline = 1, Window = 1 }, ["--AckIntervalMs", "0"]),
            ("Throttled", batched with { Pipeline = 1 }, []),
            ("Batched", batched, []),
        ];
        List<RowPlan> rows =
        [
            .. from model in run.Models([Contenders.Auto]).Index()
               from way in ways
               let log = logged ? (string[])["--IngestLog", Path.Combine(_logs, $"{model.Index}-{way.Options.Length}.log")] : []
               select new RowPlan(model.Item.With(model.Item.Name, [.. way.Options, .. log]), new LoadTrial(way.Workload))
               {
                   Name = $"{way.Name} on {model.Item.Name}",
               },
        ];
        string title = logged ? "Acknowledged once on disk" : "Counted and dropped";
        string description = $"Batched: {batched.Describe()}. Throttled: a write for each message. Lock step: an ack for each, awaited before the next.";
        return new Scenario($"{title}, {Wording.Count(batched.Connections, "client")}", description, rows, run.ScheduleOf(new(3, 0.3)))
        {
            Sweep = new SweepPoint(title, "Clients", batched.Connections),
            RankBy = Metrics.Rate,
            Columns = [Metrics.Rate, Metrics.P50, Metrics.P99, Metrics.CpuPerRequest],
        };
    }
}
