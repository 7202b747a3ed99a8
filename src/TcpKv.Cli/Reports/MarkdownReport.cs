using System.Text;
using System.Text.RegularExpressions;

namespace TcpKv.Cli.Reports;

/// <summary>results.md, in GitHub's Markdown.</summary>
internal sealed partial class MarkdownReport
{
    private readonly StringBuilder _text = new();

    public static string Of(RunResults results)
    {
        var report = new MarkdownReport();
        report.Block("# ", ReportText.Title);
        foreach (string paragraph in ReportText.Conclusion(results))
            report.Block("", paragraph);
        report.List(ReportText.Warnings(results).Select(warning => $"Warning: {warning}"));
        foreach (SuiteResult suite in results.Suites)
            report.AddSuite(suite, results);

        report.Block("## ", "Machine");
        report.Block("", ReportText.Subtitle(results));
        report.List(results.Machine.Select(fact => $"{fact.Key}: {fact.Value}"));
        report.Block("## ", "Method");
        report.List(ReportText.Method);
        report.Block("", "To repeat this run:");

        // An indented line is code whatever it holds; a fence could be closed from inside.
        report.Line($"    {PlainText.Of(results.Command)}");
        return report._text.ToString();
    }

    public static string Of(Changes changes)
    {
        var report = new MarkdownReport();
        report.Block("# ", "Changes between two runs");
        report.Block("", changes.Conclusion);
        foreach (TextTable table in changes.Tables)
            report.AddTable(table);
        report.List(changes.Notes);
        return report._text.ToString();
    }

    private static string Escape(string text) => Syntax().Replace(PlainText.Of(text).Trim(), @"\$0");

    private void AddSuite(SuiteResult suite, RunResults results)
    {
        Block("## ", suite.Name);
        Block("", suite.Description);
        List(suite.Notes);
        foreach (Section section in Section.Of(suite, results))
        {
            Block("### ", section.Title);
            Block("", section.Description);
            Block("", section.Conclusion);
            foreach (TextTable table in section.Summaries)
                AddTable(table);
            List(section.Notes);
            if (section.IsSweep)
                AddDetails(section);
        }
    }

    private void AddDetails(Section section)
    {
        Line("<details><summary>Each point in full</summary>\n");
        foreach (TextTable table in section.Details)
            AddTable(table);
        Line("</details>\n");
    }

    private void AddTable(TextTable table)
    {
        Block("#### ", table.Title);
        AddRow(table.Headings.Select(heading => Escape(heading.OnOneLine)));
        AddRow(table.Headings.Select((_, column) => column == 0 ? "---" : "---:"));
        foreach (Row row in table.Rows)
            AddRow([Escape(row.Name), .. row.Cells.Select(cell => cell.IsBest ? $"**{Escape(cell.Text)}**" : Escape(cell.Text))]);
        Line("");
        Block("", table.Caption);
    }

    private void AddRow(IEnumerable<string> cells) => Line($"| {string.Join(" | ", cells)} |");

    private void Block(string prefix, string text)
    {
        if (text != "")
            Line($"{prefix}{Escape(text)}\n");
    }

    private void List(IEnumerable<string> items)
    {
        string list = string.Concat(items.Select(item => $"- {Escape(item)}\n"));
        if (list != "")
            Line(list);
    }

    private void Line(string line) => _text.Append(line).Append('\n');

    /// <summary>Inline syntax anywhere; list markers at the start; and what would turn an address into a link.</summary>
    [GeneratedRegex(@"[\\`*_\[\]<>|&~$#@]|^[-+=]|(?<=^\d+)[.)]|:(?=//)|(?<=www)\.", RegexOptions.IgnoreCase)]
    private static partial Regex Syntax();
}
