using System.Globalization;
using System.Xml.Linq;
using CsvHelper;
using TcpKv.Cli.Reports;
using static TcpKv.Cli.Tests.Compare.Samples;

namespace TcpKv.Cli.Tests.Compare;

public class ReportTests
{
    private static readonly Entry Kestrel = Steady("Kestrel", 50_000, ContenderKind.Kestrel);

    [Fact]
    public void The_summary_names_the_winner_and_its_margin_over_both_Kestrels() => Assert.Equal(
        "MultiLoop has the highest throughput (100,000 req/s). MultiLoop is 2.00× better than Kestrel (95% interval 2.00 to 2.00) "
            + "and 1.25× better than Kestrel inline (1.25 to 1.25).",
        Summary.Of(Run(Kestrel, Steady("Kestrel inline", 80_000, ContenderKind.Kestrel), Steady("MultiLoop", 100_000))));

    [Fact]
    public void The_summary_says_so_when_Kestrel_wins() =>
        Assert.StartsWith("Kestrel has the highest throughput", Summary.Of(Run(Steady("MultiLoop", 30_000), Kestrel)));

    [Fact]
    public void The_summary_calls_a_tie_a_tie() =>
        Assert.StartsWith("MultiLoop and Kestrel tie", Summary.Of(Run(Steady("MultiLoop", 50_400), Kestrel)));

    [Theory]
    [InlineData(10_000, "better")]
    [InlineData(30_000, "tie")]
    public void A_round_of_zero_gives_no_factor(double otherRounds, string outcome)
    {
        Entry baseline = EntryOf("Kestrel", [0, 0, .. Enumerable.Repeat(otherRounds, 5)]);
        RunResults results = Run(Steady("MultiLoop", 20_000), baseline);

        TextTable table = Tables.Of(results.Suites[0].Scenarios[0], results);

        Assert.Equal(outcome, table.Rows.Single(row => row.Name == "MultiLoop").Cells[1].Text);
        Assert.DoesNotContain("×", Summary.Of(results));
    }

    [Fact]
    public void A_contender_cannot_win_by_leaving_clients_unserved_or_by_failing()
    {
        Entry sequential = Steady("Sequential", 900_000);
        sequential.Rounds[0][Metrics.Unserved.Key] = 255;
        RunResults results = Run(sequential, Steady("Broken", 800_000) with { Failure = "wrong replies" }, Kestrel, Steady("MultiLoop", 70_000));

        Assert.StartsWith("MultiLoop has the highest", Summary.Of(results));
        Assert.Contains("Broken failed: wrong replies", MarkdownReport.Of(results));
    }

    [Theory]
    [InlineData("<script>alert(1)</script>")]
    [InlineData("\"><img src=x onerror=alert(1)>")]
    [InlineData("a & b ]]> <!-- c")]
    [InlineData("日本語 🙂 {0}")]
    public void A_name_stays_text_in_the_page_and_its_charts(string name)
    {
        var report = new HtmlReport(Run(Steady(name, 70_000), Kestrel));
        XDocument page = XDocument.Parse(report.Render());

        Assert.Equal(ElementsOf(XDocument.Parse(new HtmlReport(Run(Steady("plain", 70_000), Kestrel)).Render())), ElementsOf(page));
        Assert.Contains(name, page.Descendants("th").Select(cell => cell.Value));
        Assert.Equal(2, report.ChartFiles.Count);
        Assert.All(report.ChartFiles.Values, chart => Assert.Contains(name[..9], XElement.Parse(chart.Svg).Value));

        static IEnumerable<XName> ElementsOf(XDocument document) => document.Descendants().Select(element => element.Name);
    }

    [Fact]
    public void The_page_fetches_nothing()
    {
        XDocument page = XDocument.Parse(new HtmlReport(Run(Steady("MultiLoop", 70_000), Kestrel)).Render());
        string[] sources = [.. page.Descendants().Attributes().Where(attribute => attribute.Name.LocalName is "src" or "href").Select(source => source.Value)];

        Assert.NotEmpty(sources);
        Assert.All(sources, source => Assert.Matches("^(data:|#)", source));
    }

    [Theory]
    [InlineData("a|b", @"| a\|b |")]
    [InlineData("<b>*x*</b>", @"| \<b\>\*x\*\</b\> |")]
    [InlineData("![x](http://example.com)", @"| !\[x\](http\://example.com) |")]
    [InlineData("two\nlines", "| two lines |")]
    public void A_name_stays_text_in_Markdown(string name, string cell) =>
        Assert.Contains("\n" + cell, MarkdownReport.Of(Run(Steady(name, 70_000), Kestrel)));

    [Theory]
    [InlineData("=1+1", "'=1+1")]
    [InlineData("@SUM(A1)", "'@SUM(A1)")]
    [InlineData("-2,\"x\"", "'-2,\"x\"")]
    [InlineData("a,\"b\"", "a,\"b\"")]
    public void A_name_stays_text_in_a_spreadsheet(string name, string field)
    {
        using var csv = new CsvReader(new StringReader(CsvReport.Of(Run(Steady(name, 70_000)))), CultureInfo.InvariantCulture);
        Assert.True(csv.Read() && csv.ReadHeader() && csv.Read());
        Assert.Equal((field, "70000"), (csv["Contender"], csv["Median"]));
    }

    [Fact]
    public void Numbers_are_the_same_in_every_locale()
    {
        RunResults results = ResultsFile.Load(Fixture("results-version-1.json"));
        string[] Draw() => [new HtmlReport(results).Render(), MarkdownReport.Of(results), CsvReport.Of(results)];
        string[] expected = Draw();

        var foreign = (CultureInfo)CultureInfo.InvariantCulture.Clone();
        (foreign.NumberFormat.NumberDecimalSeparator, foreign.NumberFormat.NumberGroupSeparator, foreign.TextInfo.ListSeparator) = (",", ".", ";");
        CultureInfo before = CultureInfo.CurrentCulture;
        CultureInfo.CurrentCulture = foreign;
        try
        {
            Assert.Equal(expected, Draw());
        }
        finally
        {
            CultureInfo.CurrentCulture = before;
        }
    }

    [Fact]
    public void A_run_with_no_finished_round_still_has_a_report()
    {
        RunResults results = Run(EntryOf("MultiLoop", []), EntryOf("Kestrel", [])) with { Completed = false };
        Assert.All([new HtmlReport(results).Render(), MarkdownReport.Of(results)], text =>
        {
            Assert.Contains("No contender finished a round.", text);
            Assert.Contains("interrupted", text);
        });
    }
}
