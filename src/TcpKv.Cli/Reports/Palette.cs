using OxyPlot;

namespace TcpKv.Cli.Reports;

/// <summary>How a contender is drawn. The marker and the dashes repeat what the colour says, for print and for weak colour vision.</summary>
internal sealed record SeriesStyle(string Hex, MarkerType Marker, LineStyle Line = LineStyle.Solid)
{
    public OxyColor Color => OxyColor.Parse(Hex);
}

/// <summary>
/// Gives each contender one style throughout a report. The production models have theirs in every report, from the
/// colour-blind-safe palette of Masataka Okabe and Kei Ito; others cycle through Paul Tol's muted palette.
/// </summary>
internal sealed class Palette
{
    private static readonly SeriesStyle[] Spare =
    [
        new("#332288", MarkerType.Circle), new("#CC6677", MarkerType.Square), new("#44AA99", MarkerType.Triangle),
        new("#999933", MarkerType.Diamond), new("#882255", MarkerType.Circle, LineStyle.Dash), new("#88CCEE", MarkerType.Square, LineStyle.Dash),
        new("#AA4499", MarkerType.Triangle, LineStyle.Dash), new("#777777", MarkerType.Diamond, LineStyle.Dash),
    ];

    private readonly Dictionary<string, SeriesStyle> _styles = new()
    {
        ["MultiLoop"] = new("#0072B2", MarkerType.Circle),
        ["IoUring"] = new("#56B4E9", MarkerType.Diamond),
        ["EventLoop inline"] = new("#009E73", MarkerType.Triangle),
        ["EventLoop"] = new("#C9BD1F", MarkerType.Triangle, LineStyle.Dot),
        ["ThreadPerConnection"] = new("#CC79A7", MarkerType.Square),
        ["Kestrel"] = new("#D55E00", MarkerType.Square, LineStyle.Dash),
        ["Kestrel inline"] = new("#E69F00", MarkerType.Diamond, LineStyle.Dash),
        ["Kestrel, no spinning"] = new("#8C3D00", MarkerType.Triangle, LineStyle.Dash),
        ["TcpKv"] = new("#0072B2", MarkerType.Circle),
        ["Auto"] = new("#222222", MarkerType.Circle),
    };

    public Palette(RunResults results)
    {
        string[] others = [.. results.AllEntries().Select(entry => entry.Name).Except(_styles.Keys)];
        foreach ((int index, string name) in others.Index())
            _styles[name] = Spare[index % Spare.Length];
    }

    public SeriesStyle this[string name] => _styles[name];
}
