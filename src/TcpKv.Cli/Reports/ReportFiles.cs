using System.Text;

namespace TcpKv.Cli.Reports;

/// <summary>The files of an output directory.</summary>
internal static class ReportFiles
{
    /// <summary>Makes the directory and proves that it takes files, before minutes go into measuring.</summary>
    public static void Prepare(string directory)
    {
        try
        {
            Directory.CreateDirectory(directory);
            File.Create(Path.Combine(directory, Path.GetRandomFileName()), 1, FileOptions.DeleteOnClose).Dispose();
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException or ArgumentException)
        {
            throw CliException.Usage($"--Output: cannot write to '{directory}'. {error.Message}");
        }
    }

    /// <summary>Writes all that is drawn from results.json, and returns a line that says where it is.</summary>
    public static string Draw(RunResults results, string directory)
    {
        var html = new HtmlReport(results);
        string page = Path.Combine(directory, "report.html");
        File.WriteAllText(page, html.Render());
        File.WriteAllText(Path.Combine(directory, "results.md"), MarkdownReport.Of(results));

        // Excel reads UTF-8, and so the µ of the units, only after a byte order mark.
        File.WriteAllText(Path.Combine(directory, "results.csv"), CsvReport.Of(results), Encoding.UTF8);

        string charts = Directory.CreateDirectory(Path.Combine(directory, "charts")).FullName;
        foreach ((string name, Chart chart) in html.ChartFiles)
            File.WriteAllText(Path.Combine(charts, name + ".svg"), chart.Svg + "\n");
        return $"Wrote {page}, beside results.json, results.csv, results.md and charts/.";
    }
}
