using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A row of a table: a server, and what is done to it in each of its slices.</summary>
internal sealed record RowPlan(Contender Contender, Trial Trial)
{
    public string Name { get; init; } = Contender.Name;
}

/// <summary>How many slices each row gets, and how long each is.</summary>
internal readonly record struct Schedule(int Rounds, double SliceSeconds)
{
    /// <summary>Whether the user chose the rounds or their length. Otherwise they only say how much time there is.</summary>
    public bool IsFixed { get; init; }
}

/// <summary>The plan of one table.</summary>
internal sealed record Scenario(string Name, string Description, IReadOnlyList<RowPlan> Rows, Schedule Schedule)
{
    public SweepPoint? Sweep { get; init; }

    public bool Headline { get; init; }

    public Regime? Regime { get; init; }

    public double? OfferedRate { get; init; }

    public bool IsInService => Regime is Reports.Regime.Service or Reports.Regime.Curve;

    /// <summary>The most time for its short slices. Null means the usual limit.</summary>
    public double? MaxSeconds { get; init; }

    /// <summary>Null ranks by rate, or by server CPU per request where the load client set the pace.</summary>
    public Metric? RankBy { get; init; }

    public Metric[] Columns { get; init; } = [Metrics.Rate, Metrics.P50, Metrics.P99, Metrics.CpuPerRequest, Metrics.Memory, Metrics.Threads];

    public Metric[] Charts { get; init; } = [Metrics.Rate, Metrics.CpuPerRequest];

    public bool HasTextbookModels => Rows.Any(row => row.Contender.IsTextbook);

    public bool HasUsersApp => Rows.Any(row => row.Contender.IsUsersApp);

    /// <summary>Delayed replies, a target and the textbook models all need slices that are long.</summary>
    public bool HasShortSlices => !Schedule.IsFixed && (RankBy is null || RankBy == Metrics.CpuPerRequest) && Rows.Count > 1
        && Rows.All(row => row.Trial.SuitsShortSlices && row.Contender is { IsTextbook: false, Address: null });

    /// <summary>The same trial for each contender.</summary>
    public static Scenario Of(string name, Trial trial, IEnumerable<Contender> contenders, Schedule schedule) =>
        new(name, trial.Description, [.. contenders.Select(contender => new RowPlan(contender, trial))], schedule);

    public ScenarioResult NewResult(RunResults results)
    {
        Metric rankBy = RankBy ?? Metrics.Rate;
        Metric[] columns = HasTextbookModels ? [.. Columns, Metrics.Unserved, Metrics.IdleCpuPercent] : Columns;
        if (HasUsersApp && Regime == Reports.Regime.Service)
            columns = [.. columns, Metrics.IdleCores];
        results.Declare([rankBy, .. columns, .. Charts]);
        return new ScenarioResult
        {
            Name = Name,
            Description = Description,
            Sweep = Sweep,
            Headline = Headline,
            Regime = Regime,
            OfferedRate = OfferedRate,
            RankBy = rankBy.Key,
            Baseline = (Rows.FirstOrDefault(row => row.Contender.IsAppBaseline) ?? Rows.FirstOrDefault(row => row.Name == Contenders.Kestrel.Name) ?? Rows[0]).Name,
            Columns = [.. columns.Select(metric => metric.Key)],
            Charts = [.. Charts.Select(metric => metric.Key)],
            Entries = [.. Rows.Select(NewEntry)],
        };
    }

    private Entry NewEntry(RowPlan row) => new()
    {
        Name = row.Name,
        Kind = row.Contender.Kind,
        Server = row.Contender.ToString(),
        App = row.Contender.IsUsersApp ? row.Contender.App!.Name : null,
        Setting = row.Contender.Setting?.ToJson(),
        Change = Regime == Reports.Regime.Service ? Migration.To(row.Contender) : null,
        Notes = Regime == Reports.Regime.Service && row.Contender is { RunsCodeInline: true, IsAppBaseline: false }
            ? ["Any code in the process that blocks could stall other connections, so it is never advised."]
            : [],
    };
}
