namespace TcpKv.Cli.Reports;

internal enum VerdictKind
{
    ChangePays,
    NoChangePays,

    /// <summary>The run shows neither. The text gives the cause, and what to try.</summary>
    None,
}

/// <summary>What to do about one program's figures in service.</summary>
internal sealed record Verdict(VerdictKind Kind, string Text)
{
    /// <summary>Whether it is about a user's program, and not the tool's own server.</summary>
    public bool IsForApp { get; init; }

    /// <summary>The verdict for each program. The list is empty if the ranking isn't by server CPU.</summary>
    public static IEnumerable<Verdict> For(RunResults results)
    {
        if (results.Failure is not null)
            return [None(results.Failure) with { IsForApp = true }];

        // The rate in service may come from the peak, and then nothing is in service if every row failed there.
        ScenarioResult[] scenarios = [.. results.AllScenarios().Where(scenario => scenario.Regime is Regime.Peak or Regime.Service)];
        if (scenarios is [{ Regime: Regime.Peak, Entries: [{ App: not null }, ..] rows }] && rows.TrueForAll(row => row.Failure is not null))
            return [None(Evidence.DescribeFailures(rows)!) with { IsForApp = true }];

        return from scenario in scenarios
               where scenario.Regime == Regime.Service && (scenario.RankBy == Metrics.CpuPerRequest.Key || scenario.RankBy == Metrics.CpuPerRun.Key)
               from program in scenario.Entries.GroupBy(entry => entry.App)
               let verdict = ForProgram([.. program], scenario, results)
               where verdict is not null
               select verdict with { IsForApp = program.Key is not null, Text = (program.Key is null or "" ? "" : $"{program.Key}: ") + verdict.Text };
    }

    /// <summary>Whether a user's program got no verdict, which makes the run a failure.</summary>
    public static bool IsMissing(RunResults results) => For(results).Any(verdict => verdict is { IsForApp: true, Kind: VerdictKind.None });

    public static Verdict None(string cause) => new(VerdictKind.None, $"No verdict: {cause}");

    /// <summary>Whether the verdict passes over a row whatever it saves: it is unsafe, or serves its clients worse than the baseline.</summary>
    public static bool Rejects(Entry entry, ScenarioResult scenario, RunResults results)
    {
        if (scenario.Regime != Regime.Service || entry.Kind == ContenderKind.Target)
            return false;

        Entry? baseline = scenario.Entries.Find(other => other.App == entry.App && IsBaseline(other));
        return entry.Change is null || (baseline is not null && Drawback.Of(entry, baseline, results) is not null);
    }

    private static Verdict? ForProgram(List<Entry> rows, ScenarioResult scenario, RunResults results)
    {
        Entry? baseline = rows.Find(IsBaseline);
        List<Entry> changes = rows.FindAll(entry => entry.Change?.Size > 0);
        if (baseline is not null && changes.Count > 0)
            return new VerdictBuilder(scenario, baseline, changes, results).Build();

        // A table of the tool's own servers, or of several programs, answers a question of its own.
        if (rows[0].App is null || rows.Count < scenario.Entries.Count)
            return null;

        string lacking = baseline is null ? "the row that savings are measured from" : $"a safe change to hold against {baseline.Name}";
        return None(Evidence.DescribeFailures(rows) ?? $"The table lacks {lacking}. Leave --Models out, and the tool runs the rows that a verdict needs.");
    }

    private static bool IsBaseline(Entry entry) => entry.Change?.Size == 0;
}
