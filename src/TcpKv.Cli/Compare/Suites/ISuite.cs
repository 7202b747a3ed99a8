using TcpKv.Cli.Reports;

namespace TcpKv.Cli.Compare;

/// <summary>A set of experiments that <c>--Suite</c> can name.</summary>
internal interface ISuite
{
    string Name { get; }

    string Description { get; }

    /// <summary>About how long it will run. It also refuses flags that the suite can't use, before anything is measured.</summary>
    TimeSpan Estimate(CompareRun run);

    /// <summary>Adds to <paramref name="result"/> as it goes, so that an interrupted run keeps what it finished.</summary>
    Task RunAsync(CompareRun run, SuiteResult result, CancellationToken cancellation);
}
