using System.Text;
using System.Xml.Linq;

namespace TcpKv.Cli.Reports;

/// <summary>report.html: one file with no script, which fetches nothing. It is built as a tree, so text can't become markup.</summary>
internal sealed class HtmlReport(RunResults results)
{
    private const string Policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'";

    private readonly Palette _palette = new(results);

    /// <summary>The charts that the page shows, by a name for their files. <see cref="Render"/> fills it.</summary>
    public Dictionary<string, Chart> ChartFiles { get; } = [];

    public string Render()
    {
        XElement head = Tag(
            "head",
            new XElement("meta", new XAttribute("charset", "utf-8")),
            new XElement("meta", new XAttribute("name", "viewport"), new XAttribute("content", "width=device-width, initial-scale=1")),
            new XElement("meta", new XAttribute("http-equiv", "Content-Security-Policy"), new XAttribute("content", Policy)),
            Tag("title", ReportText.Title),
            new XElement("style", StyleSheet()));
        XElement body = Tag("body", Tag("main", Opening(), results.Suites.Select(SuitePart), Closing()));
        return $"<!DOCTYPE html>\n{Tag("html", new XAttribute("lang", "en"), head, body).ToString(SaveOptions.DisableFormatting)}\n";
    }

    private XElement Opening() => Tag(
        "header",
        Tag("h1", ReportText.Title),
        ReportText.Conclusion(results).Select((paragraph, index) => Tag("p", index == 0 ? Class("lead") : null, paragraph)),
        Tag("p", Class("quiet"), $"{results.Machine.GetValueOrDefault(RunResults.ProcessorFact, "Unknown processor")}. {ReportText.Subtitle(results)}"),
        List("warnings", ReportText.Warnings(results)),
        results.Suites.Count < 2 ? null : Tag("nav", results.Suites.Select((suite, index) => Tag("a", new XAttribute("href", $"#suite-{index}"), suite.Name))));

    private XElement SuitePart(SuiteResult suite, int index) => Tag(
        "section",
        Tag("h2", new XAttribute("id", $"suite-{index}"), suite.Name),
        Tag("p", suite.Description),
        List("notes", suite.Notes),
        Section.Of(suite, results).Select(section => SectionPart(section, suite)));

    private XElement SectionPart(Section section, SuiteResult suite) => Tag(
        "section",
        Tag("h3", section.Title),
        Tag("p", Class("quiet"), section.Description),
        section.Conclusion is not "" and string conclusion ? Tag("p", Class("finding"), conclusion) : null,
        Tag("div", Class("charts"), new Charts(_palette).Of(section).Select(chart => Figure(chart, section, suite))),
        Tag("div", Class(section.IsSweep ? "tables" : "single"), section.Summaries.Select(Table)),
        List("notes", section.Notes),
        section.IsSweep ? Tag("details", Tag("summary", "Each point in full"), section.Details.Select(Table)) : null);

    private XElement Figure(Chart chart, Section section, SuiteResult suite)
    {
        string name = FileName(suite.Name, section.Title, chart.Title);
        ChartFiles[ChartFiles.ContainsKey(name) ? $"{name}-{ChartFiles.Count}" : name] = chart;

        // As an image, each chart keeps its element ids to itself, and a browser offers to save it.
        string source = $"data:image/svg+xml;base64,{Convert.ToBase64String(Encoding.UTF8.GetBytes(chart.Svg))}";
        return new XElement("img", new XAttribute("alt", $"Chart: {chart.Title}. The tables below give its figures."), new XAttribute("src", source));
    }

    private XElement Table(TextTable table) => Tag(
        "figure",
        table.Title == "" ? null : Tag("h4", table.Title),
        Tag("div", Class("scroll"), new XAttribute("tabindex", "0"), Tag(
            "table",
            Tag("thead", Tag("tr", table.Headings.Select(heading => Tag("th", heading.Text, heading.Unit == "" ? null : Tag("small", heading.Unit))))),
            Tag("tbody", table.Rows.Select(TableRow)))),
        table.Caption == "" ? null : Tag("figcaption", table.Caption));

    private XElement TableRow(Row row) => Tag(
        "tr",
        Tag("th", new XAttribute("scope", "row"), Tag("span", Class("swatch"), new XAttribute("style", $"background:{_palette[row.Name].Hex}")), row.Name),
        row.Cells.Select(cell => Tag("td", cell.IsBest ? Tag("strong", cell.Text) : cell.Text)));

    private XElement Closing() => Tag(
        "section",
        Tag("h2", "Machine"),
        Facts(results.Machine),
        Tag("h2", "Method"),
        List("method", ReportText.Method),
        Tag("details", Tag("summary", "How each server was started"), Facts(ReportText.Servers(results))),
        Tag("h2", "Repeat this run"),
        Tag("pre", Tag("code", results.Command)));

    private static XElement Facts(IEnumerable<KeyValuePair<string, string>> facts) =>
        Tag("dl", facts.SelectMany(fact => new[] { Tag("dt", fact.Key), Tag("dd", fact.Value) }));

    private static XElement? List(string style, IEnumerable<string> items) =>
        items.Select(item => Tag("li", item)).ToList() is [_, ..] lines ? Tag("ul", Class(style), lines) : null;

    private static XAttribute Class(string name) => new("class", name);

    /// <summary>The empty string forces an end tag, which HTML needs even on an empty element.</summary>
    private static XElement Tag(string name, params object?[] content) =>
        new(name, "", content.Select(part => part is string text ? PlainText.Of(text) : part));

    private static string FileName(params string[] parts)
    {
        string letters = string.Concat(string.Join(' ', parts).Take(120).Select(letter => char.IsAsciiLetterOrDigit(letter) ? char.ToLowerInvariant(letter) : ' '));
        return string.Join('-', letters.Split(' ', StringSplitOptions.RemoveEmptyEntries).DefaultIfEmpty("chart"));
    }

    private static string StyleSheet()
    {
        using var reader = new StreamReader(typeof(HtmlReport).Assembly.GetManifestResourceStream(typeof(HtmlReport), "report.css")!);
        return reader.ReadToEnd();
    }
}
