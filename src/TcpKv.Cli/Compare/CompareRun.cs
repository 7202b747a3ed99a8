using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>One <c>tcpkv compare</c> as its suites see it: what the user asked for, and where the results go.</summary>
internal sealed class CompareRun
{
    private const int MaxContenders = 24;

    private readonly List<Contender>? _models;
    private readonly ProgressLine _progress;

    /// <exception cref="CliException">A suite, model or target is wrong.</exception>
    public CompareRun(CompareSettings settings, string command, ProgressLine progress)
    {
        Settings = settings;
        _progress = progress;
        Suites = Compare.Suites.Choose(CompareSettings.Names(settings.Suite), settings.Protocol);
        _models = settings.Models.Length == 0 ? null : Parse("Models", () => Contenders.ParseModels(CompareSettings.Names(settings.Models)));
        Targets = Parse("Target", () => settings.Target.Select(Contenders.ParseTarget).ToList());
        CheckField(Field(Contenders.Production.Append(Contenders.Auto)));

        Cores = settings.NoPinning || _models is [] ? CorePlan.Shared : CorePlan.ForThisMachine();
        Results = new RunResults { Command = command, StartedAt = DateTimeOffset.UtcNow, Machine = MachineFacts.Describe(Cores), Suites = [] };
    }

    public CompareSettings Settings { get; }

    public IReadOnlyList<ISuite> Suites { get; }

    public IReadOnlyList<Contender> Targets { get; }

    public CorePlan Cores { get; }

    public RunResults Results { get; }

    /// <summary>The servers to start: those of <c>--Models</c>, or else the suite's own choice.</summary>
    public IReadOnlyList<Contender> Models(IEnumerable<Contender> usual) => _models ?? [.. usual];

    /// <summary>The servers to start, and the targets.</summary>
    public IReadOnlyList<Contender> Field(IEnumerable<Contender> usual) => [.. Models(usual), .. Targets];

    public Schedule ScheduleOf(Schedule usual, Schedule? quick = null)
    {
        Schedule chosen = Settings.Quick ? quick ?? new Schedule(3, usual.TurnSeconds / 2) : usual;
        return new Schedule(Settings.Rounds ?? chosen.Rounds, Settings.DurationSeconds ?? chosen.TurnSeconds);
    }

    public void Warn(string warning)
    {
        if (!Results.Warnings.Contains(warning))
            Results.Warnings.Add(warning);
    }

    public void Status(string text) => _progress.Show(text);

    /// <summary>Writes results.json as it stands, so that even a run that is killed leaves its rounds.</summary>
    public void Save()
    {
        Results.ElapsedSeconds = Math.Round(_progress.Elapsed.TotalSeconds, 1);
        if (Settings.Output is { } directory)
            ResultsFile.Save(Results, directory);
    }

    private static T Parse<T>(string flag, Func<T> parse)
    {
        try
        {
            return parse();
        }
        catch (FormatException error)
        {
            throw CliException.Usage($"--{flag}: {error.Message}");
        }
    }

    private static void CheckField(IReadOnlyList<Contender> field)
    {
        if (field.Count is 0 or > MaxContenders)
            throw CliException.Usage($"--Models and --Target must name from 1 to {MaxContenders} contenders, not {field.Count}.");
        if (field.CountBy(contender => contender.Name).FirstOrDefault(name => name.Value > 1).Key is { } taken)
            throw CliException.Usage($"--Target: the name '{taken}' is taken by another contender.");
    }
}
