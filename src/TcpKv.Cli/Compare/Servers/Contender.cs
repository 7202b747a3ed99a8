using TcpKv.Cli.Reports;
using TcpKv.Client;

namespace TcpKv.Cli.Compare;

/// <summary>A server to measure: one that the comparison starts, or a target that is already running.</summary>
internal sealed record Contender(string Name, ContenderKind Kind, IReadOnlyList<string> Arguments)
{
    public const string SpinVariable = "DOTNET_ThreadPool_UnfairSemaphoreSpinLimit";

    /// <summary>Where a target listens.</summary>
    public ServerAddress? Address { get; init; }

    /// <summary>The program to start in place of the tool's own server.</summary>
    public App? App { get; init; }

    /// <summary>What it is asked to run, and must report. Null for a target, and for an app that keeps its own settings.</summary>
    public EngineSetting? Setting { get; init; }

    /// <summary>The variables that are added to its environment.</summary>
    public IEnumerable<(string Name, string Value)> Variables => (App is null || Setting is null ? [] : Setting.Variables)
        .Concat(UsesServerGC ? [("DOTNET_gcServer", "1")] : [])
        .Concat(SpinLimit is null ? [] : [(SpinVariable, SpinLimit)])
        .Concat(OptimizesPromptly ? [("DOTNET_TC_DelaySingleProcMultiplier", "1")] : []);

    public bool UsesServerGC { get; init; }

    /// <summary>The thread pool's idle workers sleep at once. Below saturation, their spinning is much of a server's CPU.</summary>
    public bool StopsSpinning { get; init; }

    /// <summary>The value for <see cref="SpinVariable"/>, which is hexadecimal and wins over runtimeconfig.json. Null leaves the program its own.</summary>
    public string? SpinLimit => StopsSpinning ? "0" : App?.Facts is { LacksKestrelsSpinning: true } app ? $"{app.DefaultSpinLimit:x}" : null;

    /// <summary>Whether it is a copy of a user's program, which may have work of its own beside the load.</summary>
    public bool IsUsersApp => App is { IsOwn: false };

    /// <summary>Whether an app's other rows are held against it: plain Kestrel for an ASP.NET Core app, and else the model that the app runs today.</summary>
    public bool IsAppBaseline => App?.Facts?.Report is { } report && !StopsSpinning
        && Setting == (report.IsTransport ? Contenders.Kestrel.Setting : report.Setting);

    /// <summary>Whether the program's code runs on a thread that others' I/O needs, with nothing to take over if it blocks.</summary>
    public bool RunsCodeInline => Setting is { InlineCompletions: true } || (Kind == ContenderKind.Model && App?.Facts?.Report is { IsTransport: true, Dispatch: "Inline" });

    /// <summary>Without this setting, a runtime on one core waits ten times as long before each stage of optimizing, which outlasts a warm-up.</summary>
    public bool OptimizesPromptly { get; init; }

    /// <summary>A model with a known weakness, which is a finding to report and not a failure.</summary>
    public bool IsTextbook { get; init; }

    /// <summary>It uses a core even when idle, so it must not be running during another contender's slice.</summary>
    public bool RunsAlone { get; init; }

    public string Program => Kind == ContenderKind.Kestrel ? "TcpKv.KestrelBaseline" : "TcpKv.Server";

    /// <summary>The same server under another name, with more options.</summary>
    public Contender With(string name, params string[] arguments) => this with { Name = name, Arguments = [.. Arguments, .. arguments] };

    /// <summary>How it is started, as a report may show it.</summary>
    public override string ToString() => Address?.ToString() ?? string.Join(' ',
    [
        .. Variables.Select(variable => $"{variable.Name}={variable.Value}"),
        .. App is null ? [Program, .. Arguments] : new[] { QuotedCommand.WithoutArguments(string.Join(' ', App.Words)) },
    ]);
}

internal static class Contenders
{
    public static readonly Contender Auto = Model("Auto");
    public static readonly Contender ThreadPerConnection = Model("ThreadPerConnection");
    public static readonly Contender EventLoop = Model("EventLoop");
    public static readonly Contender EventLoopInline = Inline(EventLoop);
    public static readonly Contender MultiLoop = Model("MultiLoop");
    public static readonly Contender IoUring = Model("IoUring");
    public static readonly Contender Kestrel = new("Kestrel", ContenderKind.Kestrel, []) { Setting = new("Kestrel") };
    public static readonly Contender KestrelInline = Inline(Kestrel);
    public static readonly Contender KestrelNoSpinning = Kestrel with { Name = "Kestrel, no spinning", StopsSpinning = true };

    /// <summary>What an app gets from the package, with nothing set.</summary>
    public static readonly Contender PackageDefaults = Auto with { Name = "TcpKv", StopsSpinning = true };

    /// <summary>An app that keeps its own settings.</summary>
    public static readonly Contender AsConfigured = new("As configured", ContenderKind.Model, []);

    public static readonly IReadOnlyList<Contender> ForWebApp = [Kestrel, KestrelNoSpinning, PackageDefaults];

    public static readonly IReadOnlyList<Contender> ForLibraryApp = [Kestrel, KestrelNoSpinning, ThreadPerConnection, EventLoop, MultiLoop, IoUring];

    public static readonly IReadOnlyList<Contender> Production =
        [ThreadPerConnection, EventLoop, EventLoopInline, MultiLoop, IoUring, Kestrel, KestrelInline];

    /// <summary>Each design once, and both Kestrels: the contenders of a suite that has many workloads.</summary>
    public static readonly IReadOnlyList<Contender> OnePerDesign =
        [ThreadPerConnection, EventLoopInline, MultiLoop, IoUring, Kestrel, KestrelInline];

    public static readonly IReadOnlyList<Contender> Textbook =
    [
        Model("Sequential") with { IsTextbook = true },
        Model("ThreadPool") with { IsTextbook = true },
        Model("BusyPoll") with { IsTextbook = true, RunsAlone = true },
    ];

    private static readonly Contender[] Known = [.. Production.Union(ForWebApp), Auto, .. Textbook];

    /// <summary>
    /// Adds each Kestrel again with the server collector, which is ASP.NET's default on more than one core. A user's app
    /// has the collector that it was built with, on every model.
    /// </summary>
    public static IEnumerable<Contender> WithServerGC(IEnumerable<Contender> contenders, int cores) => contenders.SelectMany(contender =>
        contender is { Kind: ContenderKind.Kestrel, StopsSpinning: false } && cores > 1
            ? [contender, contender.With($"{contender.Name}, server GC") with { UsesServerGC = true }]
            : new[] { contender });

    /// <summary>The model that a program has reported.</summary>
    public static Contender Running(EngineSetting setting) => Array.Find(Known, known => known.Setting == setting)
        ?? (setting.InlineCompletions ? Inline(Model(setting.Model)) : Model(setting.Model));

    /// <summary>Reads a list such as <c>MultiLoop,KestrelInline</c>. A name given twice is two separate processes.</summary>
    /// <exception cref="FormatException">A name is unknown.</exception>
    public static List<Contender> ParseModels(IEnumerable<string> names)
    {
        List<Contender> chosen = [.. names.SelectMany(Named)];
        return [.. chosen.Select((contender, index) => chosen.Take(index).Count(contender.Equals) is > 0 and int earlier
            ? contender.With($"{contender.Name} #{earlier + 1}")
            : contender)];
    }

    /// <summary>Reads <c>NAME=HOST:PORT</c>, with an IPv6 address in brackets.</summary>
    /// <exception cref="FormatException">The text has another form.</exception>
    public static Contender ParseTarget(string text)
    {
        int equals = text.LastIndexOf('=');
        string name = text[..Math.Max(equals, 0)].Trim();
        if (name.Length == 0)
            throw new FormatException($"'{text}' has no name. Write NAME=HOST:PORT, such as mine=127.0.0.1:7000.");
        ValidateName(name);
        return new Contender(name, ContenderKind.Target, []) { Address = ServerAddress.Parse(text[(equals + 1)..]) };
    }

    /// <exception cref="FormatException">It wouldn't fit a table.</exception>
    public static void ValidateName(string name)
    {
        const int MaxNameLength = 60;
        if (name.Length > MaxNameLength || name.Any(char.IsControl))
            throw new FormatException($"A name has at most {MaxNameLength} characters, and no control characters.");
    }

    private static IEnumerable<Contender> Named(string name) => Normalize(name) switch
    {
        "all" => [.. Production, KestrelNoSpinning, .. Textbook],
        "textbook" => Textbook,
        "none" => [],
        string normalized => [Array.Find(Known, known => Normalize(known.Name) == normalized) ?? throw UnknownModel(name)],
    };

    private static FormatException UnknownModel(string name) => new(
        $"There is no model '{name}'. Choose from {string.Join(", ", Known.Select(known => known.Name.Replace(" i", "I").Replace(", no s", "NoS")))}, Textbook, All and None.");

    private static string Normalize(string name) => string.Concat(name.Where(char.IsLetterOrDigit)).ToLowerInvariant();

    private static Contender Model(string name) => new(name, ContenderKind.Model, ["--Model", name]) { Setting = new(name) };

    private static Contender Inline(Contender model) =>
        model.With($"{model.Name} inline", "--InlineCompletions", "true") with { Setting = model.Setting! with { InlineCompletions = true } };
}
