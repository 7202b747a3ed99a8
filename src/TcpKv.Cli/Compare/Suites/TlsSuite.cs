using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

internal sealed class TlsSuite : Suite
{
    public override string Name => "Tls";

    public override string Description =>
        "The KV protocol over TLS, with an ECDSA P-256 certificate made for this run. The models use SslStream, and Kestrel its own UseHttps.";

    public override IEnumerable<Scenario> Plan(CompareRun run)
    {
        Refuse(nameof(Workload.Pipeline), run.Settings.Pipeline is not null);
        Refuse(nameof(Workload.BusyEvery), run.Settings.BusyEvery is not null);
        Workload steady = WorkloadOf(new Workload { Connections = 128, Keys = 10_000, Tls = run.Testbed.Certificate.Trust }, run);
        IReadOnlyList<Contender> contenders = run.Models(Contenders.OnePerDesign);
        Schedule schedule = run.ScheduleOf(new(8, 0.4));

        yield return Scenario.Of("Steady traffic", new LoadTrial(steady), contenders, schedule) with { Headline = true };
        yield return Scenario.Of("Pipeline of 32", new LoadTrial(steady with { Pipeline = 32 }), contenders, schedule);
        foreach (Handshakes kind in (Handshakes[])[Handshakes.Full, Handshakes.Resumed])
        {
            Workload connecting = steady with { Connections = run.Settings.Connections ?? 8, Handshakes = kind };
            yield return Scenario.Of($"{kind} handshakes", new LoadTrial(connecting), contenders, schedule);
        }

        yield return Scenario.Of("Idle connections", new IdleTlsTrial(steady, run.Settings.Connections ?? 1000), contenders, run.ScheduleOf(new(2, 0), new(1, 0))) with
        {
            RankBy = IdleTrial.Bytes,
            Columns = [IdleTrial.Bytes, Metrics.Memory],
            Charts = [IdleTrial.Bytes],
        };
    }
}
