using static TcpKv.Cli.Reports.Wording;

namespace TcpKv.Cli.Reports;

/// <summary>Explains a saving, or the lack of one, by how much of an app's work avoided the hop to the thread pool.</summary>
internal static class Hops
{
    /// <summary>Above this share, the hops that are left can't be much of the cost.</summary>
    private const double Most = 0.8;

    /// <returns>Null if the entry's work wasn't counted.</returns>
    public static string? Describe(Entry entry, bool isChosen)
    {
        if (entry.Dispatch is not { Requests: var requests, Completions: var completions } || ShareOnLoop(requests) is not { } inbound)
            return null;

        double? outbound = ShareOnLoop(completions);
        string polling = completions is null ? "Outbound polling was off, so any reply from a database or another service took that hop. From TcpKv 1.3 on, the app's log says why."
            : outbound is null ? "Outbound polling was on, but the app never waited for a database or another service."
            : $"Outbound polling was on, and {Percent(outbound.Value)} of the outbound completions ran without one.";
        string meaning = isChosen ? ""
            : inbound < Most || outbound < Most ? " Work goes to the pool when TcpKv's threads are busy, as they are when the app blocks or computes, or the machine is overloaded."
            : completions is null ? ""
            : " TcpKv has few hops left to remove, so the CPU goes to the app's own code and its libraries.";
        return $"On {entry.Name}, {Percent(inbound)} of the requests ran without a hop to the thread pool. {polling}{meaning}";
    }

    private static double? ShareOnLoop(ThreadCounts? counts) => counts is { Loop: var loop, Pool: var pool } && loop + pool > 0 ? (double)loop / (loop + pool) : null;
}
