using OxyPlot;

namespace TcpKv.Cli.Reports;

/// <summary>How a contender is drawn. The marker and the dashes repeat what the colour says, for print and for weak colour vision.</summary>
internal sealed record Look(string Hex, MarkerType Marker, LineStyle Line = LineStyle.Solid)
{
    public OxyColor Color => OxyColor.Parse(Hex);
}

/// <summary>
/// Gives each contender one look throughout a report. The production models have theirs in every report, from the
/// colour-blind-safe palette of Masataka Okabe and Kei Ito; others take turns through Paul Tol's muted palette.
/// </summary>
internal sealed class Palette
{
    private static readonly Look[] Spare =
    [
        new("#332288", MarkerType.Circle), new("#CC6677", MarkerType.Square), new("#44AA99", MarkerType.Triangle),
        new("#999933", MarkerType.Diamond), new("#882255", MarkerType.Circle, LineStyle.Dash), new("#88CCEE", MarkerType.Square, LineStyle.Dash),
        new("#AA4499", MarkerType.Triangle, LineStyle.Dash), new("#777777", MarkerType.Diamond, LineStyle.Dash),
    ];

    private readonly Dictionary<string, Look> _looks = new()
    {
        ["MultiLoop"] = new("#0072B2", MarkerType.Circle),
        ["IoUring"] = new("#56B4E9", MarkerType.Diamond),
        ["EventLoop inline"] = new("#009E73", MarkerType.Triangle),
        ["EventLoop"] = new("#C9BD1F", MarkerType.Triangle, LineStyle.Dot),
        ["ThreadPerConnection"] = new("#CC79A7", MarkerType.Square),
        ["Kestrel"] = new("#D55E00", MarkerType.Square, LineStyle.Dash),
        ["Kestrel inline"] = new("#E69F00", MarkerType.Diamond, LineStyle.Dash),
        ["Auto"] = new("#222222", MarkerType.Circle),
    };

    public Palette(RunResults results)
    {
        string[] others = [.. results.AllScenarios().SelectMany(scenario => scenario.Entries).Select(entry => entry.Name).Except(_looks.Keys)];
        foreach ((int index, string name) in others.Index())
            _looks[name] = Spare[index % Spare.Length];
    }

    public Look this[string name] => _looks[name];
}
