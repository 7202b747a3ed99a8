using System.Net;
using System.Net.Sockets;
using TcpKv.Cli.Load;
using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>One <c>tcpkv compare</c> as its suites see it: what the user asked for, and where the results go.</summary>
internal sealed class CompareRun : IDisposable
{
    private const int MaxContenders = 24;
    private const int MaxApps = 6;
    private const double UsualMostSeconds = 90;

    private readonly List<Contender>? _models;
    private readonly ProgressLine _progress;
    private readonly IPAddress _address;

    /// <exception cref="CliException">A suite, model or target is wrong.</exception>
    public CompareRun(CompareSettings settings, string command, ProgressLine progress)
    {
        Settings = settings;
        _progress = progress;
        Suites = settings.LoadCommand is not null ? [new CommandSuite()] : Compare.Suites.Choose(CompareSettings.Names(settings.Suite), settings.ChosenProtocol);
        _models = settings.Models.Length == 0 ? null : Flag.Parse("Models", () => Contenders.ParseModels(CompareSettings.Names(settings.Models)));
        Targets = Flag.Parse("Target", () => settings.Target.Select(Contenders.ParseTarget).ToList());
        Apps = Flag.Parse("App", () => settings.App.Select((text, index) => App.Parse(text, settings.App.Length > 1 ? $"app {index + 1}" : "")).ToList());
        if (Apps.Count > MaxApps || Apps.DistinctBy(app => app.Name).Count() < Apps.Count)
            throw CliException.Usage($"--App takes up to {MaxApps} programs, each with a name of its own.");

        bool isPinned = !settings.NoPinning && settings.LoadVia.Length == 0 && StartsServers;
        _address = IPAddress.Parse(settings.ServerAddress ?? "127.0.0.1");
        CorePlan halves = isPinned ? CorePlan.ForThisMachine() : CorePlan.Shared;

        // On one core no thread wakes or spins for another, and that is most of what a request costs in service.
        ServiceCores = halves.ServerCount > 1 ? halves : CorePlan.Shared;
        Cores = settings.Regime == RegimeChoice.Service || settings.LoadCommand is not null ? ServiceCores : halves;
        Testbed = new Testbed(_address, TimeSpan.FromSeconds(settings.StartTimeoutSeconds));
        CheckContenders([.. _models ?? [.. Contenders.Production, Contenders.Auto], .. Targets]);
        Results = new RunResults { Command = command, StartedAt = DateTimeOffset.UtcNow, Machine = MachineFacts.Describe(Cores), Suites = [] };
    }

    public CompareSettings Settings { get; }

    public IReadOnlyList<Suite> Suites { get; }

    public IReadOnlyList<Contender> Targets { get; }

    public IReadOnlyList<App> Apps { get; }

    public Testbed Testbed { get; }

    public CorePlan Cores { get; }

    public CorePlan ServiceCores { get; }

    /// <summary>The tool's own servers don't speak a user's protocol.</summary>
    public bool StartsServers => _models is not [] && (Apps.Count > 0 || Settings.ChosenProtocol is not (LoadProtocol.Script or LoadProtocol.Http));

    /// <summary>The number of threads that make the load. It is 0 where another machine makes the load and chooses for itself.</summary>
    public int LoadThreads => Settings.LoadVia.Length > 0 ? 0 : Cores.LoadCount;

    /// <summary>The mean time that the slowest of the user's programs takes for a reply, once that is known.</summary>
    public TimeSpan ReplyTime => Apps.Max(app => app.Facts?.ReplyTime) ?? TimeSpan.Zero;

    public RunResults Results { get; }

    /// <summary>The servers to start: those of <c>--Models</c>, or else the suite's own choice.</summary>
    public IReadOnlyList<Contender> Models(IEnumerable<Contender> usual) =>
        !StartsServers ? []
        : Apps.Count > 0 ? [.. Apps.SelectMany(app => (_models ?? usual).Select(app.On))]
        : [.. Contenders.WithServerGC(_models ?? usual, Cores.ServerCount)];

    /// <summary>The servers to start, and the targets.</summary>
    public IReadOnlyList<Contender> ModelsAndTargets(IEnumerable<Contender> usual) => [.. Models(usual), .. Targets];

    /// <summary>The contenders for a workload of the user's choice. Each program gets only the rows that its verdict needs.</summary>
    public IReadOnlyList<Contender> WorkloadContenders() => Apps.Count == 0 || _models is not null
        ? ModelsAndTargets([.. Contenders.Production, Contenders.KestrelNoSpinning])
        : [.. Apps.SelectMany(app => app.UsualModels().Select(app.On)), .. Targets];

    public Schedule ScheduleOf(Schedule usual, Schedule? quick = null)
    {
        Schedule chosen = Settings.Quick ? quick ?? new Schedule(3, usual.SliceSeconds / 2) : usual;
        return new Schedule(Settings.Rounds ?? chosen.Rounds, Settings.DurationSeconds ?? chosen.SliceSeconds)
        {
            IsFixed = Settings.Rounds is not null || Settings.DurationSeconds is not null,
        };
    }

    /// <summary>The time for a scenario's short slices: what its rounds would have taken, unless the user has said.</summary>
    public double SecondsFor(Scenario scenario) => Settings.MaxSeconds
        ?? Math.Min(scenario.Schedule.Rounds * scenario.Schedule.SliceSeconds * scenario.Rows.Count, (scenario.MaxSeconds ?? UsualMostSeconds) * Math.Max(1, Apps.Count));

    /// <summary>Opens the links to other machines, and runs a first copy of each of the user's programs. If one fails, the results say so.</summary>
    /// <exception cref="CompareException">A link doesn't work, or a program can't be put on TcpKv.</exception>
    public async Task PrepareAsync(CancellationToken cancellation)
    {
        RequireOwnAddress();
        foreach (string command in Settings.LoadVia)
            await Testbed.AddLinkAsync(command, Settings.LoadTool, cancellation);
        DescribeLoad();

        foreach (App app in Apps)
        {
            try
            {
                app.Facts = await FirstCopy.ExamineAsync(app, (Suites[0] as WorkloadSuite)?.WorkloadOf(this), this, cancellation);
            }
            catch (ContenderException error) when (error.IsBadCommand)
            {
                // In "TOKEN=secret dotnet Shop.dll" the secret is taken for the program, so this run must leave no report.
                throw new CompareException($"--App: {error.Message} No shell reads the command. To set a variable, export it first, or begin the command with env.");
            }
            catch (ContenderException error)
            {
                string copy = $"The first copy of {(app.Name == "" ? "the app" : app.Name)} failed.";
                Results.Failure = $"{copy} {error.Message}";
                if (error.Output != "")
                    _progress.WriteLine($"{copy} Last output: {error.Output}");
                return;
            }
        }
    }

    public void Dispose() => Testbed.Dispose();

    public void Warn(string warning)
    {
        if (!Results.Warnings.Contains(warning))
            Results.Warnings.Add(warning);
    }

    public void Status(string text) => _progress.Show(text);

    /// <summary>Puts an error in a contender's row. The program's last output goes only to the terminal.</summary>
    public void Fail(Entry entry, Exception error)
    {
        if (error is ContenderException { IsUnavailable: true })
            entry.Unavailable = error.Message;
        else
            entry.Failure = error.Message;
        if (error is ContenderException { Output: not "" and string output })
            _progress.WriteLine($"{entry.Name}: {error.Message} Last output: {output}");
    }

    /// <summary>Writes results.json as it stands, so that even a run that is killed leaves its rounds.</summary>
    public void Save()
    {
        Results.ElapsedSeconds = Math.Round(_progress.Elapsed.TotalSeconds, 1);
        if (Settings.Output is { } directory)
            ResultsFile.Save(Results, directory);
    }

    private void RequireOwnAddress()
    {
        try
        {
            using var socket = new Socket(_address.AddressFamily, SocketType.Stream, ProtocolType.Tcp);
            socket.Bind(new IPEndPoint(_address, 0));
        }
        catch (SocketException error)
        {
            throw CliException.Usage($"--ServerAddress {_address} isn't an address of this machine: {error.Message}.");
        }
    }

    // Reports get shared, so the commands, which name hosts and users, are only counted.
    private void DescribeLoad()
    {
        Results.Machine["Load"] = Testbed.IsRemote
            ? $"from elsewhere, through {Wording.Count(Settings.LoadVia.Length, "link")} of --LoadVia; the servers had every core here"
            : "from this machine, over loopback";
        Results.Machine["Interrupt time"] = Testbed.IsRemote
            ? "shown apart as IRQ/req, for the whole machine (Linux only). Server CPU holds the part that fell on its own threads, unless the kernel accounts for interrupts separately"
            : "on loopback a packet is delivered by its sender, so server CPU holds the delivery of its replies, unless the kernel accounts for interrupts separately";
    }

    private static void CheckContenders(IReadOnlyList<Contender> contenders)
    {
        if (contenders.Count is 0 or > MaxContenders)
            throw CliException.Usage($"--Models and --Target must name from 1 to {MaxContenders} contenders, not {contenders.Count}.");
        if (contenders.CountBy(contender => contender.Name).FirstOrDefault(name => name.Value > 1).Key is { } taken)
            throw CliException.Usage($"--Target: the name '{taken}' is taken by another contender.");
    }
}
