using System.Globalization;
using System.Xml.Linq;
using OxyPlot;
using OxyPlot.Annotations;
using OxyPlot.Axes;
using OxyPlot.Legends;
using OxyPlot.Series;

namespace TcpKv.Cli.Reports;

/// <summary>A chart as a whole SVG document, with its own title and legend, so that it can be shown anywhere.</summary>
internal sealed record Chart(string Title, string Svg);

/// <summary>Draws a section: bars for a single scenario, and lines for a sweep.</summary>
internal sealed class Charts(Palette palette)
{
    // Small enough that the text can still be read when a phone scales it down.
    private const int Width = 480;
    private const int MaxLabelLength = 32;
    private const string Font = "Arial";

    private static readonly OxyColor Ink = OxyColor.Parse("#1F2933");
    private static readonly OxyColor Grid = OxyColor.Parse("#E4E7EB");

    public List<Chart> Of(Section section) =>
    [
        .. section.Charted
            .Where(metric => section.Scenarios.Exists(scenario => new Ranking(scenario, metric).Ranked.Count > 0))
            .Select(metric => section.IsSweep ? Sweep(section.Scenarios, metric)
                : metric.Key == Metrics.P99.Key ? LatencyPercentiles(section.Scenarios[0])
                : Bars(new Ranking(section.Scenarios[0], metric))),
    ];

    private Chart Bars(Ranking ranking)
    {
        Metric metric = ranking.Metric;
        PlotModel plot = NewPlot(metric);
        var names = new CategoryAxis { Position = AxisPosition.Left, StartPosition = 1, EndPosition = 0, TickStyle = TickStyle.None, GapWidth = 0.5 };
        var bars = new BarSeries();
        plot.Series.Add(bars);

        // An interval from few rounds can be vast. It runs off the chart rather than squash the bars.
        double longest = ranking.Ranked.Max(ranking.Median);
        double furthest = Math.Min(ranking.Ranked.Max(entry => entry.Estimate(metric)!.Value.High), longest * 1.5);
        foreach ((int row, Entry entry) in ranking.Ranked.Index())
        {
            Estimate estimate = entry.Estimate(metric)!.Value;
            double high = Math.Min(estimate.High, furthest);
            names.Labels.Add(Label(entry.Name));
            bars.Items.Add(new BarItem(estimate.Median) { Color = palette[entry.Name].Color });
            plot.Series.Add(Whisker(new DataPoint(estimate.Low, row), new DataPoint(high, row), Ink));
            plot.Annotations.Add(ValueLabel(estimate.Median, new DataPoint(high, row)));
        }

        Axis values = ValueAxis(new LinearAxis { Minimum = 0, Maximum = furthest > 0 ? furthest * 1.32 : 1, IntervalLength = 70 }, AxisPosition.Bottom, UnitOf(metric));
        plot.Axes.Add(names);
        plot.Axes.Add(values);
        return Export(plot, height: 125 + (30 * ranking.Ranked.Count));
    }

    private Chart LatencyPercentiles(ScenarioResult scenario)
    {
        PlotModel plot = NewPlot(Metrics.P99 with { Label = "latency percentiles" });
        List<Entry> served = new Ranking(scenario, Metrics.P99).Ranked;
        foreach (Entry entry in scenario.Entries.Intersect(served))
            AddLine(plot, entry.Name, Metrics.Percentiles.Select((percentile, index) => ((double)index, entry.Estimate(percentile.Metric))), whiskers: false);

        plot.Axes.Add(new PointAxis([.. Metrics.Percentiles.Select((percentile, index) => ((double)index, percentile.Metric.Heading!))]) { Title = "Percentile of requests" });
        return ExportLines(plot, Metrics.P99);
    }

    private Chart Sweep(List<ScenarioResult> points, Metric metric)
    {
        PlotModel plot = NewPlot(metric);
        double[] xs = [.. points.Select(point => point.Sweep!.X)];
        bool logarithmic = xs.Min() > 0 && xs.Max() / xs.Min() > 12;
        double Scaled(double x) => logarithmic ? Math.Log(x) : x;

        var measured = points.SelectMany(point => new Ranking(point, metric).Ranked.Select(entry => (X: Scaled(point.Sweep!.X), Entry: entry)))
            .ToLookup(point => point.Entry.Name);
        foreach (string name in points.SelectMany(point => point.Entries).Select(entry => entry.Name).Distinct().Where(measured.Contains))
            AddLine(plot, name, measured[name].Select(point => (point.X, point.Entry.Estimate(metric))), whiskers: true);

        string axis = points[0].Sweep!.Axis + (logarithmic ? " (log scale)" : "");
        plot.Axes.Add(new PointAxis([.. xs.Select(x => (Scaled(x), Wording.OnAxis(x, xs.Max())))]) { Title = PlainText.Of(axis) });
        return ExportLines(plot, metric);
    }

    private void AddLine(PlotModel plot, string name, IEnumerable<(double X, Estimate? Y)> points, bool whiskers)
    {
        SeriesStyle style = palette[name];
        var line = new LineSeries
        {
            Title = Label(name),
            Color = style.Color,
            LineStyle = style.Line,
            MarkerType = style.Marker,
            MarkerFill = style.Color,
            MarkerSize = 3.5,
        };
        foreach ((double x, Estimate? y) in points)
        {
            if (y is not { } estimate)
                continue;

            line.Points.Add(new DataPoint(x, estimate.Median));
            if (whiskers)
                plot.Series.Add(Whisker(new DataPoint(x, estimate.Low), new DataPoint(x, estimate.High), OxyColor.FromAColor(130, style.Color)));
        }

        plot.Series.Add(line);
    }

    /// <summary>Scales the chart to its medians, on a log scale where they span too much for a linear one.</summary>
    private static Chart ExportLines(PlotModel plot, Metric metric)
    {
        List<LineSeries> lines = [.. plot.Series.OfType<LineSeries>().Where(line => line.Title is not null)];
        double[] medians = [.. lines.SelectMany(line => line.Points).Select(point => point.Y)];
        bool logarithmic = medians.Min() > 0 && medians.Max() / medians.Min() > 30;
        Axis values = logarithmic
            ? new LogarithmicAxis { Minimum = medians.Min() / 1.5, Maximum = medians.Max() * 1.5 }
            : new LinearAxis { Minimum = 0, Maximum = medians.Max() > 0 ? medians.Max() * 1.15 : 1, IntervalLength = 45 };
        plot.Axes.Add(ValueAxis(values, AxisPosition.Left, UnitOf(metric) + (logarithmic ? " (log scale)" : "")));
        plot.Legends.Add(new Legend
        {
            LegendPlacement = LegendPlacement.Outside,
            LegendPosition = LegendPosition.BottomLeft,
            LegendOrientation = LegendOrientation.Horizontal,
            LegendFontSize = 13,
            LegendItemSpacing = 14,
            LegendLineSpacing = 4,
            LegendSymbolLength = 22,
            LegendPadding = 0,
        });
        return Export(plot, height: 350 + (lines.Max(line => line.Title.Length) > 22 ? 22 : 12) * lines.Count);
    }

    private static PlotModel NewPlot(Metric metric) => new()
    {
        Title = PlainText.Of(Wording.Capitalized(metric.Label)),
        Subtitle = metric.Better switch { Better.Higher => "higher is better", Better.Lower => "lower is better", _ => null },
        TitleHorizontalAlignment = TitleHorizontalAlignment.CenteredWithinView,
        TitleFontSize = 16,
        SubtitleFontSize = 13,
        DefaultFontSize = 14,
        DefaultFont = Font,
        TextColor = Ink,
        Background = OxyColors.White,
        PlotAreaBorderThickness = new OxyThickness(0),
        Padding = new OxyThickness(8, 8, 16, 8),
        Culture = CultureInfo.InvariantCulture,
    };

    private static Axis ValueAxis(Axis axis, AxisPosition position, string title)
    {
        axis.Position = position;
        axis.Title = PlainText.Of(title);
        axis.AxisTitleDistance = 8;
        axis.LabelFormatter = value => Wording.OnAxis(value, axis.Maximum);
        axis.TickStyle = TickStyle.None;
        axis.MajorGridlineStyle = LineStyle.Solid;
        axis.MajorGridlineColor = Grid;
        return axis;
    }

    private static string UnitOf(Metric metric) => metric.Unit == "" ? metric.Label : metric.Unit;

    private static string Label(string name) => PlainText.Of(name.EnumerateRunes().Count() <= MaxLabelLength
        ? name
        : string.Concat(name.EnumerateRunes().Take(MaxLabelLength - 1)) + "…");

    private static LineSeries Whisker(DataPoint from, DataPoint to, OxyColor color) =>
        new() { Points = { from, to }, Color = color, StrokeThickness = 1.5, LineStyle = LineStyle.Solid };

    private static TextAnnotation ValueLabel(double value, DataPoint position) => new()
    {
        Text = value >= 1e6 ? Wording.Compact(value) : Wording.Number(value),
        TextPosition = position,
        Offset = new ScreenVector(5, 0),
        TextHorizontalAlignment = HorizontalAlignment.Left,
        TextVerticalAlignment = VerticalAlignment.Middle,
        StrokeThickness = 0,
        Padding = new OxyThickness(0),
        ClipByXAxis = false,
    };

    private static Chart Export(PlotModel plot, int height)
    {
        var measurer = new TextMeasurer();
        XElement svg = XElement.Parse(SvgExporter.ExportToString(plot, Width, height, isDocument: false, measurer));

        // The view box lets the image scale.
        svg.SetAttributeValue("viewBox", FormattableString.Invariant($"0 0 {Width} {height}"));
        foreach (XAttribute font in svg.Descendants().Attributes("font-family"))
            font.Value = "Arial, Helvetica, 'Liberation Sans', sans-serif";

        // Whatever font the reader has, each text takes exactly the width that the layout gave it.
        foreach (XElement text in svg.Descendants().Where(element => element.Name.LocalName == "text"))
        {
            double width = measurer.MeasureText(text.Value, Font, (double)text.Attribute("font-size")!, (double?)text.Attribute("font-weight") ?? FontWeights.Normal).Width;
            text.SetAttributeValue("textLength", Math.Round(width, 1));
            text.SetAttributeValue("lengthAdjust", "spacingAndGlyphs");
        }
        return new Chart(plot.Title, svg.ToString(SaveOptions.DisableFormatting));
    }

    /// <summary>The library's own font metrics, which come out a quarter smaller than a browser draws the text, made to fit.</summary>
#pragma warning disable CS0618 // It is obsolete as a way to write PDF, and still what the SVG exporter measures with.
    private sealed class TextMeasurer() : PdfRenderContext(Width, Width, OxyColors.White)
#pragma warning restore CS0618
    {
        public override OxySize MeasureText(string text, string fontFamily, double fontSize, double fontWeight) =>
            base.MeasureText(text, fontFamily, fontSize * 4 / 3, fontWeight);
    }

    /// <summary>A bottom axis that is labelled at the measured points and nowhere else.</summary>
    private sealed class PointAxis : LinearAxis
    {
        private readonly double[] _positions;

        public PointAxis((double X, string Label)[] points)
        {
            _positions = [.. points.Select(point => point.X)];
            double margin = Math.Max(_positions.Max() - _positions.Min(), 1e-3) * 0.05;
            (Minimum, Maximum) = (_positions.Min() - margin, _positions.Max() + margin);
            Position = AxisPosition.Bottom;
            AxisTitleDistance = 6;
            AxislineStyle = LineStyle.Solid;
            AxislineColor = TicklineColor = OxyColors.Gray;
            LabelFormatter = position => points.MinBy(point => Math.Abs(point.X - position)).Label;
        }

        public override void GetTickValues(out IList<double> majorLabelValues, out IList<double> majorTickValues, out IList<double> minorTickValues) =>
            (majorLabelValues, majorTickValues, minorTickValues) = (_positions, _positions, []);
    }
}
