using System.Globalization;
using CsvHelper;
using CsvHelper.Configuration;

namespace TcpKv.Cli.Reports;

/// <summary>results.csv: a line for each metric of each entry, which suits a pivot table or a data frame.</summary>
internal static class CsvReport
{
    public static string Of(RunResults results)
    {
        using var text = new StringWriter(CultureInfo.InvariantCulture);

        // A spreadsheet would run a name that starts with = or the like as a formula.
        using var csv = new CsvWriter(text, new CsvConfiguration(CultureInfo.InvariantCulture) { InjectionOptions = InjectionOptions.Escape });
        csv.WriteRecords(
            from suite in results.Suites
            from scenario in suite.Scenarios
            from entry in scenario.Entries
            from line in LinesOf(new Line(suite.Name, scenario.Name, scenario.Sweep?.X, entry.Name, StatusOf(entry)), entry, results)
            select line);
        csv.Flush();
        return text.ToString();
    }

    private static string StatusOf(Entry entry) => entry.Failure is not null ? "failed" : entry.Unavailable is not null ? "unavailable" : "ok";

    private static IEnumerable<Line> LinesOf(Line subject, Entry entry, RunResults results)
    {
        if (!entry.Works())
        {
            yield return subject with { Error = entry.Failure ?? entry.Unavailable };
            yield break;
        }

        foreach (Metric metric in results.Metrics)
        {
            if (entry.Estimate(metric) is not { } estimate)
                continue;

            yield return subject with
            {
                Metric = metric.Key,
                Unit = metric.Unit,
                Median = Math.Round(estimate.Median, 6),
                Low95 = estimate.HasInterval ? Math.Round(estimate.Low, 6) : null,
                High95 = estimate.HasInterval ? Math.Round(estimate.High, 6) : null,
                Rounds = estimate.Count,
            };
        }
    }

    private sealed record Line(
        string Suite,
        string Scenario,
        double? X,
        string Contender,
        string Status,
        string? Metric = null,
        string? Unit = null,
        double? Median = null,
        double? Low95 = null,
        double? High95 = null,
        int? Rounds = null,
        string? Error = null);
}
