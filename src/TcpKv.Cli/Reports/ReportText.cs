using System.Globalization;

namespace TcpKv.Cli.Reports;

/// <summary>The passages that every form of the report shares.</summary>
internal static class ReportText
{
    public const string Title = "TcpKv comparison";

    public static readonly string[] Method =
    [
        "Each contender is a process of its own, warmed up before it is measured. In every round each contender gets a slice of load, in a newly shuffled order.",
        "In service, requests arrive at random times at a fixed rate, and are timed from when they were due. The servers then have two cores or more.",
        "At the peak, unless the rounds were fixed, a round joins up to four slices of 70 ms for each contender, and rounds go on until the intervals are narrow or the time is up. Latency and memory come from longer slices.",
        "Percentiles are those of all measured requests together, and other figures are medians over the rounds. Bold marks the best and all that tie with it. Whiskers on the charts are 95% confidence intervals.",
        "Contenders are compared round by round. They tie unless the whole 95% interval of their ratio is more than "
            + $"{Wording.Percent(Statistics.TieMargin)} away from 1. A tie means that this run could not tell them apart; more rounds may.",
        "Server CPU per request counts user and kernel time, and at the peak also what the server did between its slices. It ranks the contenders in service, and where the load client, not the server, set the pace.",
        "Each copy of a user's own program is also watched with no load in every round, for as long as its slice. That CPU is shown as Idle, as a mean, and is taken out of its other figures of CPU. Nothing that it did between its slices is added to them.",
    ];

    /// <summary>The paragraphs that a report leads with. Where an app got no verdict, a summary that named a winner would mislead.</summary>
    public static IEnumerable<string> Conclusion(RunResults results)
    {
        IEnumerable<string> verdicts = Verdict.For(results).Select(verdict => verdict.Text);
        return Verdict.IsMissing(results) ? verdicts : verdicts.Prepend(Summary.Of(results));
    }

    public static string Subtitle(RunResults results)
    {
        string start = results.StartedAt.UtcDateTime.ToString("yyyy-MM-dd HH:mm", CultureInfo.InvariantCulture);
        return $"Measured on {start} UTC, in {Wording.Duration(TimeSpan.FromSeconds(Math.Clamp(results.ElapsedSeconds, 0, 1e9)))}.";
    }

    public static IEnumerable<string> Warnings(RunResults results)
    {
        if (results is { Completed: false, Failure: null })
            yield return "The run was interrupted. These are the rounds that it finished.";

        string[] failed = [.. results.AllEntries().Where(entry => entry.Failure is not null).Select(entry => entry.Name).Distinct()];
        if (failed.Length > 0)
            yield return $"{Wording.List(failed)} failed. The cause is noted under the table.";
        foreach (string warning in Evidence.IdleDifferences(results).Concat(results.Warnings))
            yield return warning;
    }

    /// <summary>How each contender was started, or where it was reached.</summary>
    public static IEnumerable<KeyValuePair<string, string>> Servers(RunResults results) =>
        results.AllEntries().Where(entry => entry.Server is not null).Select(entry => KeyValuePair.Create(entry.Name, entry.Server!)).Distinct();
}
