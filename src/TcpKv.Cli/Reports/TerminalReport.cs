using Spectre.Console;

namespace TcpKv.Cli.Reports;

/// <summary>Results on a terminal, or redirected. Nothing here is parsed as markup, so every name stays text.</summary>
internal sealed class TerminalReport
{
    private const int RedirectedWidth = 120;
    private const string BestMark = "*";

    private static readonly Style Bold = new(decoration: Decoration.Bold);
    private static readonly Style Dim = new(decoration: Decoration.Dim);
    private static readonly Style Caution = new(Color.Yellow);

    private readonly IAnsiConsole _console;

    public TerminalReport(IAnsiConsole console)
    {
        _console = console;
        if (!console.Profile.Out.IsTerminal)
            console.Profile.Width = RedirectedWidth;
    }

    public void WriteSuite(SuiteResult suite, RunResults results)
    {
        foreach (Section section in Section.Of(suite, results))
        {
            _console.WriteLine();
            WriteLine($"{suite.Name}: {section.Title}", Bold);
            WriteLine(section.Description, Dim);
            foreach (TextTable table in section.Summaries)
                WriteTable(table);
            WriteList(section.Notes);
        }

        WriteList(suite.Notes);
    }

    public void WriteConclusion(RunResults results)
    {
        if (results.AllScenarios().Any(scenario => scenario.Entries.Count > 1))
            WriteLine($"{BestMark} marks the best, and all that tie with it.", Dim);
        WriteWarnings(ReportText.Warnings(results));
        _console.WriteLine();
        foreach (string paragraph in ReportText.Conclusion(results))
            WriteLine(paragraph, Bold);
    }

    public void WriteWarnings(IEnumerable<string> warnings) => WriteList(warnings.Select(warning => $"Warning: {warning}"), Caution);

    public void WriteTable(TextTable table)
    {
        _console.WriteLine();
        if (table.Title != "")
            WriteLine(table.Title, Bold);

        // The roomiest form that fits: two spaces between columns, then one, then short cells.
        (int Gap, bool Brief)[] forms = [(2, false), (1, false), (2, true), (1, true)];
        (int gap, bool brief) = forms.FirstOrDefault(form => WidthOf(table, form.Gap, form.Brief) <= _console.Profile.Width, forms[^1]);

        var grid = new Grid().AddColumn(new GridColumn().PadRight(gap));
        for (int column = 1; column < table.Headings.Count; column++)
            grid.AddColumn(new GridColumn().RightAligned().NoWrap().PadRight(column == table.Headings.Count - 1 ? 0 : gap));
        foreach ((string Text, Style Style)[] line in Lines(table, brief))
            grid.AddRow([.. line.Select(cell => new Text(cell.Text, cell.Style))]);
        _console.Write(grid);
        _console.WriteLine();
        if (table.Caption != "")
            WriteLine(table.Caption, Dim);
    }

    public void WriteList(IEnumerable<string> items, Style? style = null)
    {
        foreach (string item in items)
            WriteLine($"- {item}", style);
    }

    public void WriteLine(string text, Style? style = null)
    {
        // A file or a pipe gets whole lines, which can be searched.
        if (_console.Profile.Out.IsTerminal)
            _console.Write(new Text(PlainText.Of(text) + "\n", style));
        else
            _console.Profile.Out.Writer.WriteLine(PlainText.Of(text));
    }

    private static int WidthOf(TextTable table, int gap, bool brief)
    {
        var lines = Lines(table, brief).ToList();
        return table.Headings.Select((_, column) => lines.Max(line => line[column].Text.Length) + gap).Sum() - gap;
    }

    private static IEnumerable<(string Text, Style Style)[]> Lines(TextTable table, bool brief)
    {
        yield return [.. table.Headings.Select(heading => (PlainText.Of(heading.Text), Bold))];
        if (table.Headings.Exists(heading => heading.Unit != ""))
            yield return [.. table.Headings.Select(heading => (PlainText.Of(heading.Unit), Dim))];
        foreach (Row row in table.Rows)
            yield return [(PlainText.Of(row.Name), Style.Plain), .. row.Cells.Select(cell => Show(cell, brief))];
    }

    private static (string, Style) Show(Cell cell, bool brief)
    {
        string text = PlainText.Of(brief ? cell.Brief ?? cell.Text : cell.Text);
        return cell.IsBest ? (BestMark + text, Bold) : (text, Style.Plain);
    }
}
