using Spectre.Console;
using Spectre.Console.Cli;
using TcpKv.Cli.Load;

namespace TcpKv.Cli.Hold;

/// <summary><c>tcpkv hold</c>. Its output is plain lines, since it is mostly read in a container's log.</summary>
internal sealed class HoldCommand(IAnsiConsole console) : Command<HoldSettings>
{
    private readonly TextWriter _output = console.Profile.Out.Writer;
    private long _nextStatusAt = Clock.Now + Clock.Second;
    private long? _incompleteSince = Clock.Now;
    private bool _wasEverComplete;

    public override int Execute(CommandContext context, HoldSettings settings, CancellationToken cancellation)
    {
        JsonReport.RequireWritable(settings.Json);
        using var loop = HoldLoop.Create(settings);
        loop.AfterIteration = () => ShowProgress(loop);
        _output.WriteLine($"Opening {settings.Connections} connections to {settings.Servers}.");

        HoldResult connected = loop.Establish(cancellation);
        bool runsUntilStopped = settings.DurationSeconds == 0;
        HoldResult? held = loop.IsComplete ? loop.Hold(runsUntilStopped ? null : settings.DurationSeconds, cancellation) : null;
        HoldResult result = held ?? connected;
        bool wasInterrupted = cancellation.IsCancellationRequested && !runsUntilStopped;
        string? problem = result.Problem() ?? (wasInterrupted ? "Interrupted before the time was up." : null);

        _output.WriteLine(Status(result));
        _output.WriteLine($"Latency from when each operation was due: {Percentiles.Of(result.Latency)}");
        if (result.Missed > 0)
            _output.WriteLine($"{result.Missed} operations fell due and could not be sent. Lower --Rate.");
        _output.WriteLine(problem is null
            ? $"PASS: held {result.Connections} connections for {result.Seconds:F1} s, and all {result.Operations} replies were right."
            : $"FAIL: {problem}");
        JsonReport.Save(settings.Json, new
        {
            JsonReport.Version,
            Passed = problem is null,
            Problem = problem,
            result.Connections,
            result.Established,
            ConnectSeconds = connected.Seconds,
            HeldSeconds = held?.Seconds ?? 0,
            result.Operations,
            result.Missed,
            LatencyMicroseconds = Percentiles.Of(result.Latency),
            result.Drops,
            result.Retries,
            result.Errors,
        });
        return wasInterrupted ? ExitCodes.Interrupted : problem is null ? ExitCodes.Success : ExitCodes.Failure;
    }

    private static string Status(HoldResult result) =>
        $"established={result.Established}/{result.Connections} operations={result.Operations} p99={(Percentiles.Of(result.Latency).P99 ?? 0) / 1000:F1}ms drops={result.Drops} " +
        $"wrong={result.Errors.Where(error => error.Kind == ErrorKind.WrongReply).Sum(error => error.Count)} errors={result.Errors.Sum(error => error.Count)}" +
        string.Concat(result.Errors.Select(error => $" {error.Kind}={error.Count}")) +
        (result.ConnectProblem is null ? "" : $" (waiting for {result.ConnectProblem})");

    private void ShowProgress(HoldLoop loop)
    {
        if (!loop.IsComplete)
        {
            _incompleteSince ??= Clock.Now;
        }
        else if (_incompleteSince is { } since)
        {
            _output.WriteLine($"All {loop.Snapshot().Connections} connections established{(_wasEverComplete ? " again" : "")} in {Clock.ToSeconds(Clock.Now - since):F1} s.");
            (_incompleteSince, _wasEverComplete) = (null, true);
        }

        if (Clock.Now >= _nextStatusAt)
        {
            _nextStatusAt = Clock.Now + Clock.Second;
            _output.WriteLine(Status(loop.Snapshot()));
        }
    }
}
