using System.Globalization;
using TcpKv.Cli.Reports;
using TcpKv.Hook;

namespace TcpKv.Cli.Compare;

/// <summary>The totals that the hook last wrote for a process. A program that runs no hook has none.</summary>
internal sealed class AppCounters(string text)
{
    private readonly ILookup<string, string[]> _lines = text.Split('\n').Select(line => line.Split(' ')).ToLookup(words => words[0]);

    public TimeSpan CompilationTime => TimeSpan.FromMilliseconds(Total(HookContract.CompilationCounter, "any"));

    public DispatchCounts? Dispatch => CountsOf(HookContract.RequestsCounter) is { } requests ? new(requests, CountsOf(HookContract.CompletionsCounter)) : null;

    private ThreadCounts? CountsOf(string counter) => _lines.Contains(counter) ? new(Total(counter, "loop"), Total(counter, "pool")) : null;

    // A process with several hosts has a line for each.
    private long Total(string counter, string thread) => _lines[counter].Where(words => words[1] == thread).Sum(words => long.Parse(words[2], CultureInfo.InvariantCulture));
}
