using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A row of a table: a server, and what is done to it in each of its slices.</summary>
internal sealed record Entrant(Contender Contender, Trial Trial)
{
    public string Name { get; init; } = Contender.Name;
}

/// <summary>How many slices each entrant gets, and how long each is.</summary>
internal readonly record struct Schedule(int Rounds, double SliceSeconds)
{
    /// <summary>Whether the user chose the rounds or their length. Otherwise they only say how much time there is.</summary>
    public bool IsFixed { get; init; }
}

/// <summary>The plan of one table.</summary>
internal sealed record Scenario(string Name, string Description, IReadOnlyList<Entrant> Entrants, Schedule Schedule)
{
    public SweepPoint? Sweep { get; init; }

    public bool Headline { get; init; }

    public Regime? Regime { get; init; }

    public double? OfferedRate { get; init; }

    public bool IsInService => Regime is Reports.Regime.Service or Reports.Regime.Curve;

    /// <summary>The most time for its short slices, in place of the usual.</summary>
    public double? MaxSeconds { get; init; }

    /// <summary>Null ranks by rate, or by server CPU per request where the load client set the pace.</summary>
    public Metric? RankBy { get; init; }

    /// <summary>The name of the entrant that the others are held against. The first stands in if it isn't there.</summary>
    public string Baseline { get; init; } = Contenders.Kestrel.Name;

    public Metric[] Columns { get; init; } = [Metrics.Rate, Metrics.P50, Metrics.P99, Metrics.CpuPerRequest, Metrics.Memory, Metrics.Threads];

    public Metric[] Charts { get; init; } = [Metrics.Rate, Metrics.CpuPerRequest];

    public bool HasTextbookModels => Entrants.Any(entrant => entrant.Contender.IsTextbook);

    public bool HasUsersApp => Entrants.Any(entrant => entrant.Contender.IsUsersApp);

    /// <summary>Delayed replies, a target and the textbook models all need slices that are long.</summary>
    public bool HasShortSlices => !Schedule.IsFixed && (RankBy is null || RankBy == Metrics.CpuPerRequest) && Entrants.Count > 1
        && Entrants.All(entrant => entrant.Trial.SuitsShortSlices && entrant.Contender is { IsTextbook: false, Address: null });

    /// <summary>The same trial for each contender.</summary>
    public static Scenario Of(string name, Trial trial, IEnumerable<Contender> contenders, Schedule schedule) =>
        new(name, trial.Description, [.. contenders.Select(contender => new Entrant(contender, trial))], schedule);

    public ScenarioResult NewResult(RunResults results)
    {
        Metric rankBy = RankBy ?? Metrics.Rate;
        Metric[] columns = HasTextbookModels ? [.. Columns, Metrics.Unserved, Metrics.IdleCpu] : Columns;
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
            Baseline = (Entrants.FirstOrDefault(entrant => entrant.Contender.IsAppBaseline) ?? Entrants.FirstOrDefault(entrant => entrant.Name == Baseline) ?? Entrants[0]).Name,
            Columns = [.. columns.Select(metric => metric.Key)],
            Charts = [.. Charts.Select(metric => metric.Key)],
            Entries = [.. Entrants.Select(NewEntry)],
        };
    }

    private Entry NewEntry(Entrant entrant) => new()
    {
        Name = entrant.Name,
        Kind = entrant.Contender.Kind,
        Server = entrant.Contender.ToString(),
        App = entrant.Contender.IsUsersApp ? entrant.Contender.App!.Name : null,
        Setting = entrant.Contender.Setting?.ToJson(),
        Change = Regime == Reports.Regime.Service ? Migration.To(entrant.Contender) : null,
        Notes = Regime == Reports.Regime.Service && entrant.Contender is { RunsCodeInline: true, IsAppBaseline: false } ? ["A call that blocks would stall other connections, so it is never advised."] : [],
    };
}
